# Windows of a mapped file that outlive the file's truncation.
#
# Touching a mapped page past the end of a file raises SIGBUS. The handler here puts a page of zeros in its place and
# marks the window, so the thread goes on and its reader later reports an error. The handler may run on any thread at
# any moment, so it reads only a fixed table, which is written under the GIL.

from cpython.buffer cimport PyBuffer_FillInfo
from cpython.exc cimport PyErr_SetFromErrno
from libc.signal cimport SIG_DFL, SIGBUS, raise_
from posix.mman cimport MADV_DONTNEED, MAP_ANON, MAP_FAILED, MAP_FIXED, MAP_PRIVATE, MAP_SHARED, PROT_READ
from posix.mman cimport madvise, mmap, munmap
from posix.signal cimport SA_SIGINFO, sigaction, sigaction_t, siginfo_t
from posix.unistd cimport sysconf

cdef extern from *:
    """
    #include <signal.h>
    #include <sys/mman.h>
    #ifndef MAP_POPULATE
    #define MAP_POPULATE 0
    #endif
    """
    const int MAP_POPULATE
    const int SI_USER
    const int _SC_PAGESIZE

cdef enum:
    MAX_WINDOWS = 1024

cdef struct WindowEntry:
    size_t start
    size_t end  # 0 while the entry is free
    void* file
    bint damaged

cdef volatile WindowEntry window_entries[MAX_WINDOWS]
cdef sigaction_t displaced_bus_action
cdef size_t page_bytes = sysconf(_SC_PAGESIZE)


cdef void on_bus_error(int number, siginfo_t* info, void* context) noexcept nogil:
    cdef size_t address = <size_t>info.si_addr
    cdef void* page = <void*>(address - address % page_bytes)
    cdef bint sent = info.si_code <= 0 or info.si_code == SI_USER
    cdef bint ours = False
    cdef int i
    for i in range(0 if sent else MAX_WINDOWS):
        if window_entries[i].start <= address < window_entries[i].end:
            window_entries[i].damaged = True
            ours = True
    if ours and mmap(page, page_bytes, PROT_READ, MAP_FIXED | MAP_PRIVATE | MAP_ANON, -1, 0) != MAP_FAILED:
        return
    # A fault happens again on return, now under the earlier handler. That one may hand it back to us (faulthandler
    # does), so it gets one turn only.
    sigaction(SIGBUS, &displaced_bus_action, NULL)
    displaced_bus_action.sa_flags = 0
    displaced_bus_action.sa_handler = SIG_DFL
    if sent:
        raise_(SIGBUS)


cdef void catch_bus_errors() noexcept:
    """Called for every window, since another library may have taken the signal in the meantime."""
    cdef sigaction_t action
    sigaction(SIGBUS, NULL, &action)
    if <void*>action.sa_sigaction != <void*>on_bus_error:
        memset(&action, 0, sizeof(action))
        action.sa_sigaction = on_bus_error
        action.sa_flags = SA_SIGINFO
        sigaction(SIGBUS, &action, &displaced_bus_action)


@cython.final
cdef class MappedFile:
    """Knows whether any window of one file, living or gone, was given zeros."""

    cdef bint lost_pages

    @property
    def damaged(self):
        cdef int i
        for i in range(MAX_WINDOWS):
            if window_entries[i].damaged and window_entries[i].file == <void*>self:
                return True
        return self.lost_pages


@cython.final
@cython.no_gc_clear
cdef class MappedWindow:
    """A read-only buffer of `size` bytes of a file from `offset`, mapped until its last view is dropped."""

    cdef MappedFile file
    cdef int entry
    cdef uint8_t* pages
    cdef int64_t offset
    cdef size_t lead  # from the start of the first page to `offset`
    cdef size_t size

    def __cinit__(self, MappedFile file not None, int descriptor, int64_t offset, size_t size):
        cdef void* pages
        self.file = file
        self.offset = offset
        self.lead = offset % page_bytes
        self.size = size
        offset -= self.lead
        size += self.lead
        catch_bus_errors()
        with nogil:
            pages = mmap(NULL, size, PROT_READ, MAP_SHARED | MAP_POPULATE, descriptor, offset)
        if pages == MAP_FAILED:
            PyErr_SetFromErrno(OSError)
        while window_entries[self.entry].end:
            self.entry += 1
            if self.entry == MAX_WINDOWS:
                munmap(pages, size)
                raise OSError("too many mapped windows")
        self.pages = <uint8_t*>pages
        window_entries[self.entry].file = <void*>file
        window_entries[self.entry].start = <size_t>pages
        window_entries[self.entry].end = <size_t>pages + (size + page_bytes - 1) // page_bytes * page_bytes

    def __dealloc__(self):
        if self.pages != NULL:
            self.file.lost_pages |= window_entries[self.entry].damaged
            window_entries[self.entry].damaged = False
            window_entries[self.entry].end = 0
            munmap(self.pages, self.lead + self.size)

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, self.pages + self.lead, self.size, True, flags)

    def evict(self, int64_t end):
        """Takes what lies before that offset in the file out of resident memory. It is read again if touched."""
        cdef size_t size = self.lead + min(<size_t>max(end - self.offset, 0), self.size)
        with nogil:
            madvise(self.pages, size - size % page_bytes, MADV_DONTNEED)
