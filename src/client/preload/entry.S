// The few things that C++ cannot say. The rest of the library uses only general registers, so there
// are no others to save.

  .text

// From a trampoline, with the registers of a system call, and in rcx the address after it. A system
// call clobbers rcx and r11 anyway. To an unwinder this is a call from libc, so a thread can be
// cancelled in it.
  .globl bigdir_enter
  .hidden bigdir_enter
  .type bigdir_enter, @function
bigdir_enter:
  .cfi_startproc
  .cfi_def_cfa %rsp, 0
  .cfi_register %rip, %rcx
  lea -128(%rsp), %rsp  // The red zone.
  .cfi_adjust_cfa_offset 128
  push %rcx
  .cfi_adjust_cfa_offset 8
  .cfi_rel_offset %rip, 0
  pushfq
  .cfi_adjust_cfa_offset 8
  // A Call.
  .irp register, r9, r8, r10, rdx, rsi, rdi, rax
  push %\register
  .cfi_adjust_cfa_offset 8
  .cfi_rel_offset %\register, 0
  .endr
  push %rbp
  .cfi_adjust_cfa_offset 8
  .cfi_rel_offset %rbp, 0
  mov %rsp, %rbp
  .cfi_def_cfa_register %rbp
  and $-16, %rsp
  lea 8(%rbp), %rdi
  call bigdir_intercept
  // If it is not done, go back to the `syscall` itself.
  movzbl %al, %eax
  lea -2(,%rax,2), %r11
  mov %rbp, %rsp
  .cfi_def_cfa_register %rsp
  .irp register, rbp, rax, rdi, rsi, rdx, r10, r8, r9
  pop %\register
  .cfi_adjust_cfa_offset -8
  .cfi_restore %\register
  .endr
  // Code may keep the arithmetic flags across a system call. This costs less than popfq.
  mov %rax, %rcx
  movzbl 1(%rsp), %eax
  shl $4, %al  // OF, to bit 7.
  and $0x80, %al
  add %al, %al
  mov (%rsp), %ah
  sahf
  mov %rcx, %rax
  mov 8(%rsp), %rcx
  .cfi_register %rip, %rcx
  lea 144(%rsp), %rsp
  .cfi_def_cfa_offset 0
  lea (%rcx,%r11), %r11
  jmp *%r11
  .cfi_endproc
  .size bigdir_enter, . - bigdir_enter

// long bigdir_syscall(const Call*), through libc's own instruction, which never traps.
  .globl bigdir_syscall
  .hidden bigdir_syscall
  .type bigdir_syscall, @function
bigdir_syscall:
  .cfi_startproc
  mov (%rdi), %rax
  mov 16(%rdi), %rsi
  mov 24(%rdi), %rdx
  mov 32(%rdi), %r10
  mov 40(%rdi), %r8
  mov 48(%rdi), %r9
  mov 8(%rdi), %rdi
  jmp *bigdir_gadget(%rip)
  .cfi_endproc
  .size bigdir_syscall, . - bigdir_syscall

// The gadget until libc's is known.
.Lown_gadget:
  .cfi_startproc
  syscall
  ret
  .cfi_endproc

// bool bigdir_copy(void* to, const void* from, size_t bytes), and
// long bigdir_copy_string(char* to, const char* from, size_t limit), which gives its length, or
// `limit` if that is too short. A fault in either continues at its `_failed` label.
  .globl bigdir_copy, bigdir_copy_failed, bigdir_copy_string, bigdir_copy_string_failed
  .hidden bigdir_copy, bigdir_copy_failed, bigdir_copy_string, bigdir_copy_string_failed
  .type bigdir_copy, @function
bigdir_copy:
  .cfi_startproc
  mov %rdx, %rcx
  rep movsb
  mov $1, %eax
  ret
bigdir_copy_failed:
  xor %eax, %eax
  ret
bigdir_copy_string:
  xor %eax, %eax
1:
  movzbl (%rsi,%rax), %ecx
  mov %cl, (%rdi,%rax)
  test %cl, %cl
  jz 2f
  inc %rax
  cmp %rdx, %rax
  jb 1b
2:
  ret
bigdir_copy_string_failed:
  mov $-1, %rax
  ret
  .cfi_endproc
  .size bigdir_copy, . - bigdir_copy

// What the compiler may call. libc's would use vector registers.
  .globl memcpy, memmove, memset, memcmp, bcmp, memchr, strlen
  .hidden memcpy, memmove, memset, memcmp, bcmp, memchr, strlen
  .cfi_startproc
memmove:
  mov %rdi, %rax
  sub %rsi, %rax
  cmp %rdx, %rax
  jae memcpy
1:
  movzbl -1(%rsi,%rdx), %eax
  mov %al, -1(%rdi,%rdx)
  dec %rdx
  jnz 1b
  mov %rdi, %rax
  ret
memcpy:
  mov %rdi, %rax
  mov %rdx, %rcx
  rep movsb
  ret
memset:
  mov %rdi, %r8
  mov %esi, %eax
  mov %rdx, %rcx
  rep stosb
  mov %r8, %rax
  ret
memcmp:
bcmp:
  xor %eax, %eax
  xor %r8d, %r8d
1:
  cmp %rdx, %r8
  je 2f
  movzbl (%rdi,%r8), %eax
  movzbl (%rsi,%r8), %ecx
  inc %r8
  sub %ecx, %eax
  jz 1b
2:
  ret
memchr:
  lea -1(%rdi), %rax
1:
  inc %rax
  sub $1, %rdx
  jc 2f
  cmp %sil, (%rax)
  jne 1b
  ret
2:
  xor %eax, %eax
  ret
strlen:
  mov $-1, %rax
1:
  inc %rax
  cmpb $0, (%rdi,%rax)
  jne 1b
  ret
  .cfi_endproc

  .data
  .globl bigdir_gadget
  .hidden bigdir_gadget
  .balign 8
bigdir_gadget:
  .quad .Lown_gadget

  .section .note.GNU-stack, "", @progbits
