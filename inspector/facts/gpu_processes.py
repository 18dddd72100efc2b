"""The processes that compute on a GPU, and which of them only draw a desktop."""

from msgspec import Struct

from inspector.agent.process_names import COMM_LENGTH

# Compositors, display servers and remote desktops. Those that encode video hold a CUDA context while they are idle,
# and NVML does not always list them as drawing too.
DESKTOP_PROGRAMS = (
    "gnome-remote-desktop-daemon", "gnome-shell", "gnome-control-center", "gnome-initial-setup", "gnome-software",
    "gnome-system-monitor", "gnome-text-editor", "mutter", "mutter-x11-frames", "nautilus", "ptyxis",
    "snapd-desktop-integration", "xdg-desktop-portal-gnome", "xdg-desktop-portal-kde", "kwin_wayland", "kwin_x11",
    "plasmashell", "krdpserver", "cosmic-comp", "Hyprland", "sway", "weston", "Xorg", "Xwayland", "Xvnc", "xrdp",
    "dcvagent", "nxnode.bin", "nxcodec.bin", "rustdesk", "anydesk", "sunshine",
)  # fmt: skip
# A terminal, an editor or a browser holds less. A model that is run through Vulkan, or a simulator, holds more.
MOST_DESKTOP_MEMORY = 512 << 20


def is_desktop_program(name: str) -> bool:
    """Return whether the name is that of a known part of a desktop, whole or as the kernel cuts it."""
    return any(name in (program, program[:COMM_LENGTH]) for program in DESKTOP_PROGRAMS)


class GpuProcess(Struct, frozen=True):
    """A process that has a compute context on a GPU."""

    pid: int
    name: str = ""  # empty where it cannot be seen, as from another PID namespace
    graphics: bool = False  # it draws too: C+G in nvidia-smi
    memory: int | None = None  # the bytes that it holds on the GPU

    def __str__(self) -> str:
        return f"{self.name} (pid {self.pid})" if self.name else f"pid {self.pid}"

    @property
    def is_desktop(self) -> bool:
        """Return whether it belongs to a desktop, and so is no job that a test could disturb."""
        if is_desktop_program(self.name):
            return True
        if self.name.startswith(("python", "pt_")) or self.name.endswith(
            ".py"
        ):  # a job may render; torch calls its threads pt_*
            return False
        return self.graphics and self.memory is not None and self.memory < MOST_DESKTOP_MEMORY
