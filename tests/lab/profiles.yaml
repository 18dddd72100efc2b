# The hardware of a simulated host. `port` is the socket that a cable plugs into: two PCI functions share each.
dgx-spark:
  cpu_arch: arm64
  numa_node: -1
  management: enP7s7
  gpu: {name: NVIDIA GB10, sm: 121, link_speed: 2.5 GT/s PCIe, link_width: 16}
  gpus: [{pci: "000f:01:00.0"}]
  nic: {link_speed: 32.0 GT/s PCIe, link_width: 4, rate: 200 Gb/sec (2X NDR), gid_table_size: 255, mtu: 1500}
  devices:
    - {name: rocep1s0f0, netdev: enp1s0f0np0, pci: "0000:01:00.0", port: 0}
    - {name: rocep1s0f1, netdev: enp1s0f1np1, pci: "0000:01:00.1", port: 1}
    - {name: roceP2p1s0f0, netdev: enP2p1s0f0np0, pci: "0002:01:00.0", port: 0}
    - {name: roceP2p1s0f1, netdev: enP2p1s0f1np1, pci: "0002:01:00.1", port: 1}
  sysctl:
    net.ipv4.conf.all.arp_ignore: 1
    net.ipv4.conf.all.arp_announce: 2
    net.ipv4.conf.all.rp_filter: 2

# Two of an HGX board's eight GPUs, one on each socket, each on a PCIe switch with its rail's NIC. `switch` is the bus of
# the switch's upstream port. mlx5_1 is for storage and hangs on a root port.
hgx: &hgx
  cpu_arch: x86_64
  numa_node: 0
  management: eno1
  gpu: &h100 {name: NVIDIA H100 80GB HBM3, sm: 90, link_speed: 32.0 GT/s PCIe, link_width: 16, discrete: true, nvlinks: 18}
  gpus:
    - {pci: "0000:1b:00.0", switch: "16"}
    - {pci: "0000:9d:00.0", switch: "98", numa_node: 1}
  nic: {link_speed: 32.0 GT/s PCIe, link_width: 16, rate: 400 Gb/sec (4X NDR), gid_table_size: 32, mtu: 4200}
  devices:
    - &rail0 {name: mlx5_0, netdev: rail0, pci: "0000:18:00.0", port: 0, switch: "16"}
    - &storage {name: mlx5_1, netdev: storage0, pci: "0000:29:00.0", port: 2, rate: 100 Gb/sec (4X EDR)}
    - &rail1 {name: mlx5_2, netdev: rail1, pci: "0000:9a:00.0", port: 1, switch: "98", numa_node: 1}
  modules: [nvidia_peermem]
  sysctl:
    net.ipv4.conf.all.arp_ignore: 1
    net.ipv4.conf.all.arp_announce: 2
    net.ipv4.conf.all.rp_filter: 2

hgx-pcie:
  <<: *hgx
  gpu: {<<: *h100, name: NVIDIA H100 PCIe, nvlinks: 0}

hgx-infiniband:
  <<: *hgx
  devices: [{<<: *rail0, infiniband: true}, *storage, {<<: *rail1, infiniband: true}]

hgx-8:
  <<: *hgx
  gpus:
    - {pci: "0000:1b:00.0", switch: "16"}
    - {pci: "0000:3b:00.0", switch: "36"}
    - {pci: "0000:4b:00.0", switch: "46"}
    - {pci: "0000:5b:00.0", switch: "56"}
    - {pci: "0000:9d:00.0", switch: "98", numa_node: 1}
    - {pci: "0000:bb:00.0", switch: "b6", numa_node: 1}
    - {pci: "0000:cb:00.0", switch: "c6", numa_node: 1}
    - {pci: "0000:db:00.0", switch: "d6", numa_node: 1}
  devices:
    - {name: mlx5_0, netdev: rail0, pci: "0000:18:00.0", port: 0, switch: "16"}
    - {name: mlx5_1, netdev: rail1, pci: "0000:38:00.0", port: 1, switch: "36"}
    - {name: mlx5_2, netdev: rail2, pci: "0000:48:00.0", port: 2, switch: "46"}
    - {name: mlx5_3, netdev: rail3, pci: "0000:58:00.0", port: 3, switch: "56"}
    - {name: mlx5_4, netdev: rail4, pci: "0000:9a:00.0", port: 4, switch: "98", numa_node: 1}
    - {name: mlx5_5, netdev: rail5, pci: "0000:b8:00.0", port: 5, switch: "b6", numa_node: 1}
    - {name: mlx5_6, netdev: rail6, pci: "0000:c8:00.0", port: 6, switch: "c6", numa_node: 1}
    - {name: mlx5_7, netdev: rail7, pci: "0000:d8:00.0", port: 7, switch: "d6", numa_node: 1}

hgx-4:
  <<: *hgx
  gpus:
    - {pci: "0000:1b:00.0", switch: "16"}
    - {pci: "0000:3b:00.0", switch: "36"}
    - {pci: "0000:9d:00.0", switch: "98", numa_node: 1}
    - {pci: "0000:bb:00.0", switch: "b6", numa_node: 1}
  devices:
    - {name: mlx5_0, netdev: rail0, pci: "0000:18:00.0", port: 0, switch: "16"}
    - {name: mlx5_1, netdev: rail1, pci: "0000:38:00.0", port: 1, switch: "36"}
    - {name: mlx5_2, netdev: rail2, pci: "0000:9a:00.0", port: 2, switch: "98", numa_node: 1}
    - {name: mlx5_3, netdev: rail3, pci: "0000:b8:00.0", port: 3, switch: "b6", numa_node: 1}

# Two GPUs without NVLink and one card with two ports, each on a root port of one CPU.
workstation: &workstation
  <<: *hgx
  gpu: {<<: *h100, name: NVIDIA RTX PRO 6000 Blackwell, sm: 120, nvlinks: 0}
  gpus: [{pci: "0000:21:00.0"}, {pci: "0000:41:00.0"}]
  nic: {link_speed: 32.0 GT/s PCIe, link_width: 16, rate: 200 Gb/sec (2X NDR), gid_table_size: 32, mtu: 4200}
  devices:
    - {name: mlx5_0, netdev: eth0, pci: "0000:61:00.0", port: 0}
    - {name: mlx5_1, netdev: eth1, pci: "0000:61:00.1", port: 1}

workstation-2cards:
  <<: *workstation
  nic: {link_speed: 32.0 GT/s PCIe, link_width: 16, rate: 100 Gb/sec (4X EDR), gid_table_size: 32, mtu: 4200}
  devices:
    - {name: mlx5_0, netdev: eth0, pci: "0000:61:00.0", port: 0}
    - {name: mlx5_1, netdev: eth1, pci: "0000:71:00.0", port: 1}
