/* The machine code that redirect.c writes, for x86-64 and for arm64. It uses
 * only registers that are free at the start of a function. */
#pragma once
#include <stdint.h>
#include <string.h>

/* PATCH_SIZE bytes hold what either function below writes. */
#if defined(__x86_64__)
enum { PATCH_SIZE = 24 };
#elif defined(__aarch64__)
enum { PATCH_SIZE = 32 };
#else
#error "jumps are encoded for x86-64 and arm64 only"
#endif

/* Writes a jump to `target`. If `argument` is given it replaces the first argument of the call. */
static inline void encode_jump(uint8_t *code, const void *target, const void *argument) {
#ifdef __x86_64__
  if (argument) {
    code = mempcpy(code, "\x48\xbf", 2); /* movabs $argument, %rdi */
    code = mempcpy(code, &argument, 8);
  }
  code = mempcpy(code, "\xff\x25\0\0\0\0", 6); /* jmp *0(%rip) */
  memcpy(code, &target, 8);
#else
  const uint32_t nop = 0xd503201f;
  const uint32_t instructions[] = {
      argument ? 0x58000080 : nop, /* ldr x0, argument */
      0x580000b0,                  /* ldr x16, target */
      0xd61f0200,                  /* br x16 */
      nop,
  };
  code = mempcpy(code, instructions, sizeof instructions);
  code = mempcpy(code, &argument, 8);
  memcpy(code, &target, 8);
#endif
}

/* Writes a store of `value` at `offset` from the thread pointer, and returns where the next instruction goes. */
static inline uint8_t *encode_thread_local_store(uint8_t *code, int32_t offset, const void *value) {
#ifdef __x86_64__
  code = mempcpy(code, "\x49\xbb", 2); /* movabs $value, %r11 */
  code = mempcpy(code, &value, 8);
  code = mempcpy(code, "\x64\x4c\x89\x1c\x25", 5); /* mov %r11, %fs:offset */
  return mempcpy(code, &offset, 4);
#else
  const uint32_t instructions[] = {
      0x580000d0, /* ldr x16, value */
      0x98000089, /* ldrsw x9, offset */
      0xd53bd051, /* mrs x17, tpidr_el0 */
      0xf8296a30, /* str x16, [x17, x9] */
      0x14000004, /* b past the two literals */
  };
  code = mempcpy(code, instructions, sizeof instructions);
  code = mempcpy(code, &offset, 4);
  return mempcpy(code, &value, 8);
#endif
}
