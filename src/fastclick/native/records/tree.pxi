# One record, as nodes in document order. Node 0 is the record; the slots that a tokenizer declares come next and
# outlive the record; after them come the nodes of a JSON or XML record. Values point into the block, and are
# unescaped only if something uses them.

cdef enum NodeShape:
    LEAF_NODE = 0  # also a JSON object or array that no path enters
    OBJECT_NODE
    ARRAY_NODE

cdef enum NodeTraits:
    ESCAPED = 1    # its value has yet to go through Tree.unescape
    HIDDEN = 2     # never part of the rest
    HOLDS_HIDDEN = 4
    ATTRIBUTE = 8
    REPEAT = 16    # an earlier sibling has its name; set by link_namesakes
    DECODED = 32   # it has been through Tree.unescape

cdef enum:
    # A node's mark is the stamp of the last row that used it, plus how it was used.
    USED_WHOLE = 1
    USED_TEXT = 2  # an XML element's text, but not its attributes
    STAMP_STEP = 4

    # Fields 0 and 1 stand for "none of the plan's" and "not a single step"; the latter also is what a table of
    # children says of a field that several of them match.
    NO_FIELD = 0
    NO_SHORTCUT = 1
    SEVERAL = -1

    # Names are forgotten beyond these bounds, for inputs whose keys are data.
    LASTING_NAMES = 4096
    PASSING_NAMES = 16384
    PASSING_NAME_BYTES = 4 << 20


cdef struct Node:
    Value value
    int64_t mark
    int32_t name
    int32_t field     # with `parent`, read as one word by index_record
    int32_t parent
    int32_t end       # one past its last descendant
    int32_t namesake  # the next sibling with its name, or 0; set by link_namesakes
    uint8_t shape
    uint8_t traits


cdef struct Tree:
    Node* nodes
    int32_t count
    int32_t capacity
    int32_t slots_end
    Node nothing          # stands for a field that the record lacks
    Names names           # as the input spells them
    Names fields          # the plan's names, folded
    int32_t lasting       # names before this one are never forgotten
    int32_t last_name
    bint is_xml           # names repeat and have prefixes, and elements have no JSON text of their own
    bint opens_all        # some path goes to any depth
    bint out_of_memory    # checked once a record, so that the steps need no error path for it
    int64_t record        # counts from 1
    int64_t stamp
    int32_t* children[2]  # by field, the child of the item and of the record; see index_children
    int64_t layout        # changes unless the record's fields are in the same nodes as the last one's
    Buffer last_layout    # of uint64_t: each node's field and parent; empty if the next record must be indexed
    Buffer matches        # of int32_t
    Buffer scratch
    Buffer old_scratch    # of pointers: outgrown scratch space, to which values may still point
    Buffer folded
    void (*unescape)(Tree*, Node*) noexcept nogil

    # The block being read
    const uint8_t* end
    const uint8_t* padded_end
    const char* problem
    const uint8_t* problem_at    # `end` if the input ran out
    bint lists_objects           # JSON: some record has had an array of objects
    int64_t control_bytes        # JSON: met raw in strings, so far
    int64_t unusual_strings      # JSON: with escapes or other than plain ASCII, so far
    const uint8_t* unclosed[3]   # XML: by Aside, where the search for an ending last failed
    const uint8_t* nested_at     # XML: the first element in the record that has the record's name
    Py_ssize_t nesting_reach     # XML: how far past that the record may go on
    Scanner scanner              # stops at every byte that is not plain ASCII
    Scanner wide_scanner         # lets non-ASCII bytes pass; takes over in a value that has one


cdef int tree_setup(Tree* tree) except -1:
    names_setup(&tree.names)
    names_setup(&tree.fields)
    add_field(tree, "-")
    if not grow_nodes(tree):
        raise MemoryError
    memset(tree.nodes, 0, sizeof(Node))
    tree.nodes[0].shape = OBJECT_NODE
    tree.nodes[0].value.kind = COMPOSITE
    tree.count = tree.slots_end = tree.nodes[0].end = 1
    tree.lasting, tree.record = LASTING_NAMES, 1
    return 0


cdef void tree_release(Tree* tree) noexcept nogil:
    free_old_scratch(tree)
    names_release(&tree.names)
    names_release(&tree.fields)
    free(tree.nodes)
    free(tree.children[0])
    free(tree.children[1])
    release(&tree.last_layout)
    release(&tree.matches)
    release(&tree.scratch)
    release(&tree.old_scratch)
    release(&tree.folded)


cdef inline void keep(Tree* tree, Buffer* buffer, const void* data, Py_ssize_t size) noexcept nogil:
    if unlikely(not put(buffer, data, size)):
        tree.out_of_memory = True


# Nodes

cdef bint grow_nodes(Tree* tree) noexcept nogil:
    cdef int32_t capacity = max(2 * tree.capacity, 64)
    cdef Node* nodes = <Node*>realloc(tree.nodes, capacity * sizeof(Node)) if tree.capacity < 1 << 29 else NULL
    if nodes == NULL:
        tree.out_of_memory = True
        return False
    tree.nodes, tree.capacity = nodes, capacity
    forget_layout(tree)
    return True


cdef inline int32_t add_node(Tree* tree, int32_t parent, int32_t name) noexcept nogil:
    """A leaf whose value the caller must set. With no memory left, the last node is given again."""
    cdef int32_t index = tree.count
    if unlikely(index == tree.capacity) and not grow_nodes(tree):
        index -= 1
    tree.count = index + 1
    set_leaf(&tree.nodes[index], index, parent, name, tree.names.entries[name].field)
    return index


cdef inline void set_leaf(Node* node, int32_t index, int32_t parent, int32_t name, int32_t field) noexcept nogil:
    node.mark, node.name, node.field, node.parent, node.end = 0, name, field, parent, index + 1
    node.shape, node.traits = LEAF_NODE, 0


cdef inline void forget_layout(Tree* tree) noexcept nogil:
    tree.last_layout.size = 0
    tree.layout += 1


cdef inline void start_record(Tree* tree) noexcept nogil:
    tree.count = tree.slots_end
    tree.nodes[0].traits = 0
    tree.last_name = 0


cdef inline Value* value_of(Tree* tree, Node* node) noexcept nogil:
    if unlikely(node.traits & ESCAPED):
        node.traits ^= ESCAPED | DECODED
        tree.unescape(tree, node)
    return &node.value


cdef inline void set_text(
    Tree* tree, Value* value, const uint8_t* start, const uint8_t* stop, int flags
) noexcept nogil:
    value.data, value.size = start, stop - start
    value.flags = flags | (PADDED if likely(stop < tree.padded_end) else 0)


cdef inline void set_usual(Value* value, const uint8_t* start, const uint8_t* stop, int kind, int flags) noexcept nogil:
    value.data, value.size, value.kind, value.flags = start, stop - start, kind, flags | CLEAN | PADDED


cdef void hide_node(Tree* tree, int32_t index) noexcept nogil:
    tree.nodes[index].traits |= HIDDEN
    while index:
        index = tree.nodes[index].parent
        tree.nodes[index].traits |= HOLDS_HIDDEN


cdef inline void use_node(Tree* tree, Node* node, int how) noexcept nogil:
    node.mark = max(node.mark, tree.stamp) | how
    while unlikely(node.parent) and tree.nodes[node.parent].mark < tree.stamp:
        node = &tree.nodes[node.parent]
        node.mark = tree.stamp


cdef inline bint was_used(const Tree* tree, const Node* node, int how) noexcept nogil:
    return node.mark >= tree.stamp and node.mark & how


# Scratch space, which never moves while its record is being read

cdef inline uint8_t* scratch_space(Tree* tree, Py_ssize_t size) noexcept nogil:
    if unlikely(tree.scratch.size + size >= tree.scratch.capacity) and not replace_scratch(tree, size):
        tree.out_of_memory = True
        return NULL
    tree.scratch.size += size
    return tree.scratch.data + tree.scratch.size - size


cdef bint replace_scratch(Tree* tree, Py_ssize_t size) noexcept nogil:
    if not put(&tree.old_scratch, &tree.scratch.data, sizeof(void*)):
        return False
    size += 2 * tree.scratch.capacity + 1
    memset(&tree.scratch, 0, sizeof(Buffer))
    return grow(&tree.scratch, size)


cdef void free_old_scratch(Tree* tree) noexcept nogil:
    while tree.old_scratch.size:
        tree.old_scratch.size -= sizeof(void*)
        free((<void**>(tree.old_scratch.data + tree.old_scratch.size))[0])


cdef inline void end_record(Tree* tree) noexcept nogil:
    tree.record += 1
    tree.scratch.size = 0
    if unlikely(tree.old_scratch.size):
        free_old_scratch(tree)
    if unlikely(tree.names.count > tree.lasting):
        forget_passing_names(tree)


# Names

cdef void forget_passing_names(Tree* tree) noexcept nogil:
    cdef Names* names = &tree.names
    if (
        names.count - tree.lasting > PASSING_NAMES
        or names.text.size - names.entries[tree.lasting].offset > PASSING_NAME_BYTES
    ):
        truncate_names(names, tree.lasting)
        tree.last_name = 0


cdef void classify_name(Tree* tree, int32_t name) noexcept nogil:
    cdef Name* entry = &tree.names.entries[name]
    cdef Py_ssize_t size = tree.names.entries[entry.local].size
    if not reserve(&tree.folded, 2 * size):
        tree.out_of_memory = True
        return
    size = fold_name(tree.folded.data, name_text(&tree.names, entry.local), size)
    entry.field = find_name(&tree.fields, tree.folded.data, size, size + SLACK)
    entry.traits |= OPENED if tree.opens_all else tree.fields.entries[entry.field].traits & OPENED


cdef int plain_trait(const uint8_t* text, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t at
    if size > NAME_HEAD or not is_clean(text, size):
        return 0
    for at in range(size):
        if text[at] < 32 or text[at] == c'"' or text[at] == c"\\":
            return 0
    return PLAIN_NAME


cdef int32_t learn_name(Tree* tree, const uint8_t* text, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t prefix = size - 1 if tree.is_xml and size else 0
    cdef int32_t local = 0, name
    cdef Name* entry
    while prefix and text[prefix - 1] != c":":
        prefix -= 1
    if prefix:
        local = intern_name(tree, text + prefix, size - prefix, size - prefix)
    name = add_name(&tree.names, text, size)
    if name == 0:
        tree.out_of_memory = True
        return 0
    entry = &tree.names.entries[name]
    entry.local = local or name
    entry.traits = plain_trait(text, size)
    if (prefix or size + 1) == 6 and memcmp(text, b"xmlns", 5) == 0 or size == 7 and memcmp(text, b"xsi:nil", 7) == 0:
        entry.traits |= MARKUP_NAME
    classify_name(tree, name)
    return name


cdef inline int32_t intern_name(Tree* tree, const uint8_t* text, Py_ssize_t size, Py_ssize_t readable) noexcept nogil:
    return find_name(&tree.names, text, size, readable) or learn_name(tree, text, size)


cdef inline int32_t expected_name(const Tree* tree, const uint8_t* text) noexcept nogil:
    """The name that followed the last one before, if `text` starts with it and goes on for two more bytes."""
    cdef int32_t name = tree.names.entries[tree.last_name].follower
    cdef const Name* entry = &tree.names.entries[name]
    return name if likely(text < tree.padded_end and same_head(entry.head, text, entry.size)) else 0


cdef inline void expect_after(Tree* tree, int32_t last, int32_t name) noexcept nogil:
    if tree.names.entries[name].traits & PLAIN_NAME:
        tree.names.entries[last].follower = name


cdef int32_t lasting_name(Tree* tree, str spelling) except -1:
    cdef bytes text = name_bytes(spelling)
    cdef int32_t name = intern_name(tree, text, len(text), len(text))
    if tree.out_of_memory:
        raise MemoryError
    tree.lasting = max(tree.lasting, name + 1)
    return name


cdef int32_t add_field(Tree* tree, str spelling) except -1:
    """Call reclassify_names after the last one."""
    local = spelling.rpartition(":")[2] if tree.is_xml else spelling
    # Nothing folds to a hyphen, so the first field, NO_SHORTCUT, matches no name.
    key = field_key(local) if tree.fields.count > NO_SHORTCUT else spelling
    return number_name(&tree.fields, name_bytes(key))


cdef int reclassify_names(Tree* tree) except -1:
    cdef int32_t index
    cdef void* table
    for index in range(1, tree.names.count):
        classify_name(tree, index)
    for index in range(1, tree.slots_end):
        tree.nodes[index].field = tree.names.entries[tree.nodes[index].name].field
    for index in range(2):
        table = realloc(tree.children[index], tree.fields.count * sizeof(int32_t))
        if table == NULL:
            raise MemoryError
        tree.children[index] = <int32_t*>table
    forget_layout(tree)
    return 0


# Problems in the input

cdef inline const uint8_t* refuse(Tree* tree, const uint8_t* at, const char* problem) noexcept nogil:
    """Tokenizing functions return where they stopped, or this NULL."""
    tree.problem, tree.problem_at = problem, at
    return NULL


cdef inline uint8_t byte_at(const Tree* tree, const uint8_t* at) noexcept nogil:
    """NUL at the end of the block, which nothing that looks at one byte accepts."""
    return at[0] if likely(at < tree.end) else 0


cdef inline bint has_prefix(const Tree* tree, const uint8_t* at, const char* text, Py_ssize_t size) noexcept nogil:
    return tree.end - at >= size and memcmp(at, text, size) == 0


cdef inline bint is_pair(const uint8_t* at, const char* pair) noexcept nogil:
    return memcmp(at, pair, 2) == 0


cdef inline bint is_blank(uint8_t byte) noexcept nogil:
    return byte <= 32 and (<uint64_t>0x100002600ULL >> byte) & 1  # tab, line feed, carriage return, space


cdef inline const uint8_t* skip_blanks(const Tree* tree, const uint8_t* at) noexcept nogil:
    while at < tree.end and is_blank(at[0]):
        at += 1
    return at


cdef inline const uint8_t* find_byte(const Tree* tree, const uint8_t* at, uint8_t byte) noexcept nogil:
    at = <const uint8_t*>memchr(at, byte, tree.end - at)
    return at if at else tree.end
