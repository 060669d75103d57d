/*
 * Linked into the sanitized program, which the tests start more than ten thousand times. The linker's --wrap sends
 * some calls of GCC's AddressSanitizer runtime here. No check is left out. This file is not instrumented, since it
 * runs before the runtime is ready.
 */
#include <fcntl.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The runtime's ProcSelfMapsBuff. */
struct maps {
    char *text;
    size_t capacity;
    size_t length;
};

const char *default_options(void) __asm__("__asan_default_options");
void register_globals(void *globals, size_t count) __asm__("__wrap___asan_register_globals");
void real_register_globals(void *globals, size_t count) __asm__("__real___asan_register_globals");
void unregister_globals(void *globals, size_t count) __asm__("__wrap___asan_unregister_globals");
void read_maps(struct maps *maps) __asm__("__wrap__ZN11__sanitizer12ReadProcMapsEPNS_16ProcSelfMapsBuffE");
/* Weak, so that the program still links with a runtime that has no function of this name. */
__attribute__((weak)) void
real_read_maps(struct maps *maps) __asm__("__real__ZN11__sanitizer12ReadProcMapsEPNS_16ProcSelfMapsBuffE");

/*
 * Undefined behaviour is compiled to a trap, because the data for UBSan's own messages would be 7 MB to register at
 * each start and to scan for pointers at each exit. AddressSanitizer reports the trap as ILL, with its line.
 */
const char *default_options(void)
{
    return "handle_sigill=2";
}

/* The runtime records who called it, and each new caller costs two page faults. Here all source files are one caller.
 */
void register_globals(void *globals, size_t count)
{
    real_register_globals(globals, count);
    __asm__ volatile(""); /* Prevents a tail call. */
}

/* Only a library that is unloaded needs this. */
void unregister_globals(void *globals, size_t count)
{
    (void)globals;
    (void)count;
}

/* The runtime reads its memory map six times, and each time starts over with twice the buffer until the text fits. */
void read_maps(struct maps *maps)
{
    enum {
        CAPACITY = 1 << 20
    };
    long file = syscall(SYS_openat, AT_FDCWD, "/proc/self/maps", O_RDONLY | O_CLOEXEC);
    char *text = (char *)syscall(SYS_mmap, NULL, CAPACITY, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *maps = (struct maps){.text = text, .capacity = CAPACITY};
    long count = -1;
    while (maps->length < CAPACITY &&
           (count = syscall(SYS_read, file, text + maps->length, CAPACITY - maps->length)) > 0) {
        maps->length += (size_t)count;
    }
    (void)syscall(SYS_close, file);
    if (count != 0) {
        (void)syscall(SYS_munmap, text, CAPACITY);
        real_read_maps(maps);
    }
}
