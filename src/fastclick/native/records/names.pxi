# Numbers the names met in the input, so that all later steps compare integers.

cdef extern from "Python.h":
    uint32_t lower_case "Py_UNICODE_TOLOWER"(uint32_t code) noexcept nogil

cdef enum:
    NAME_HEAD = 32

cdef enum NameTraits:
    PLAIN_NAME = 1   # at most NAME_HEAD bytes, which JSON writes as they are
    OPENED = 2       # some path goes through it, so its children are needed
    UNUSED = 4       # met at the top of a record, and no selection took it
    RECORD_TAG = 8   # XML: it has been a record
    MARKUP_NAME = 16  # XML: an attribute that is no data: a namespace declaration, or xsi:nil on an empty element


cdef struct Name:
    uint8_t head[NAME_HEAD]
    Py_ssize_t offset  # in Names.text
    int32_t size
    int32_t field      # the number of its folded form among the plan's fields; 0 if the plan has no use for it
    int32_t follower   # the name that came next last time, which is tried first; 0 if none
    int32_t local      # the name without its namespace prefix
    int32_t last_node  # for link_namesakes
    uint8_t traits


cdef struct Names:
    Name* entries      # entry 0 is nameless, and stands for "not found"
    int32_t count
    int32_t* buckets   # open addressing, at most an eighth full, since a collision costs a mispredicted branch
    uint32_t mask
    Buffer text


# Differs between processes, so that no input can be made to collide.
cdef uint64_t NAME_SEED = int.from_bytes(os.urandom(8))


cdef uint32_t hash_any_name(const uint8_t* text, Py_ssize_t size) noexcept nogil:
    cdef uint8_t padded[NAME_HEAD]
    cdef uint64_t state = NAME_SEED
    while size > NAME_HEAD:
        state = hash_head(text, NAME_HEAD, state)
        text, size = text + NAME_HEAD, size - NAME_HEAD
    memset(padded, 0, NAME_HEAD)
    memcpy(padded, text, size)
    return hash_head(padded, size, state + size)


cdef inline uint32_t hash_name(const uint8_t* text, Py_ssize_t size, Py_ssize_t readable) noexcept nogil:
    if likely(size <= NAME_HEAD <= readable):
        return hash_head(text, size, NAME_SEED + size)
    return hash_any_name(text, size)


cdef inline const uint8_t* name_text(const Names* names, int32_t name) noexcept nogil:
    return names.text.data + names.entries[name].offset


cdef inline bint is_spelled(const Names* names, int32_t name, const uint8_t* text, Py_ssize_t readable) noexcept nogil:
    """Whether `text`, of which `readable` bytes may be read, starts with the name."""
    cdef const Name* entry = &names.entries[name]
    if likely(entry.size <= NAME_HEAD <= readable):
        return same_head(entry.head, text, entry.size)
    return entry.size <= readable and memcmp(name_text(names, name), text, entry.size) == 0


cdef inline int32_t find_name(
    const Names* names, const uint8_t* text, Py_ssize_t size, Py_ssize_t readable
) noexcept nogil:
    cdef uint32_t bucket = hash_name(text, size, readable)
    cdef int32_t name
    while True:
        name = names.buckets[bucket & names.mask]
        if name == 0 or (names.entries[name].size == size and is_spelled(names, name, text, readable)):
            return name
        bucket += 1


cdef void file_name(Names* names, int32_t name) noexcept nogil:
    cdef uint32_t bucket = hash_any_name(name_text(names, name), names.entries[name].size)
    while names.buckets[bucket & names.mask]:
        bucket += 1
    names.buckets[bucket & names.mask] = name


cdef void refile_names(Names* names) noexcept nogil:
    cdef int32_t name
    memset(names.buckets, 0, (<size_t>names.mask + 1) * sizeof(int32_t))
    for name in range(1, names.count):
        file_name(names, name)


cdef bint resize_names(Names* names, size_t buckets) noexcept nogil:
    cdef void* memory = realloc(names.entries, buckets // 8 * sizeof(Name))
    if memory == NULL:
        return False
    names.entries = <Name*>memory
    memory = realloc(names.buckets, buckets * sizeof(int32_t))
    if memory == NULL:
        return False
    names.buckets = <int32_t*>memory
    names.mask = buckets - 1
    refile_names(names)
    return True


cdef int names_setup(Names* names) except -1:
    if not resize_names(names, 512) or not reserve(&names.text, 1):
        raise MemoryError
    memset(names.entries, 0, sizeof(Name))
    names.count = 1
    return 0


cdef void names_release(Names* names) noexcept nogil:
    free(names.entries)
    free(names.buckets)
    release(&names.text)


cdef int32_t add_name(Names* names, const uint8_t* text, Py_ssize_t size) noexcept nogil:
    """Adds a name that is not there yet; 0 when memory has run out."""
    cdef int32_t name = names.count
    cdef Name* entry
    if <uint32_t>name > names.mask // 8 and not resize_names(names, 2 * (<size_t>names.mask + 1)):
        return 0
    entry = &names.entries[name]
    memset(entry, 0, sizeof(Name))
    memcpy(entry.head, text, min(size, <Py_ssize_t>NAME_HEAD))
    entry.offset, entry.size, entry.local = names.text.size, size, name
    if not put(&names.text, text, size):
        return 0
    names.count += 1
    file_name(names, name)
    return name


cdef int32_t number_name(Names* names, bytes text) except -1:
    cdef int32_t name = find_name(names, text, len(text), len(text)) or add_name(names, text, len(text))
    if name == 0:
        raise MemoryError
    return name


cdef void truncate_names(Names* names, int32_t count) noexcept nogil:
    cdef int32_t name
    names.text.size = names.entries[count].offset
    names.count = count
    for name in range(count):
        names.entries[name].follower = 0
    refile_names(names)


cdef Py_ssize_t fold_name(uint8_t* out, const uint8_t* text, Py_ssize_t size) noexcept nogil:
    """Writes the name in lower case, without spaces, hyphens and underscores, to at most twice its size."""
    cdef Py_ssize_t at = 0, written = 0, following
    cdef uint32_t code
    while at < size:
        code = text[at]
        at += 1
        if code >= 0xC0:
            following = 1 + (code >= 0xE0) + (code >= 0xF0)
            code &= 0x3F >> following
            while following and at < size and text[at] & 0xC0 == 0x80:
                code = code << 6 | text[at] & 0x3F
                at += 1
                following -= 1
        if code != c" " and code != c"-" and code != c"_":
            written += write_utf8(out + written, lower_case(code))
    return written


cdef bytes name_bytes(str name):
    return name.encode(errors="replace")


def field_key(str name):
    """The form in which names are compared."""
    cdef bytes text = name_bytes(name)
    cdef bytearray folded = bytearray(2 * len(text))
    return folded[:fold_name(folded, text, len(text))].decode()
