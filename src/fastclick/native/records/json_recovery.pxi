# Where a malformed JSON record ends. Its quotes and brackets cannot be trusted, so this looks for what starts the next
# record instead. Two mistakes are possible: swallowing a good record, and taking an object nested in the bad one for
# a record. What follows an object tells those apart: a run of nested objects ends in the rest of the record around
# it, and a run of records goes on, or ends with the document.

cdef enum:
    # How far a run is followed. A likely start only needs the chance to be refuted; an unlikely one must be proved.
    LIKELY_RUN = 4 << 10
    UNLIKELY_RUN = 256 << 10

cdef enum RunKind:
    RECORD_RUN
    NESTED_RUN
    BROKEN_RUN  # it meets more damage, or the end of a document that is cut off


cdef struct JsonLevel:
    uint8_t closing
    int32_t steps  # of the record path, that lead to it


cdef struct JsonRecovery:
    Tree* tree
    const JsonLevel* levels  # around the records
    int depth
    bint saw_end             # the answer depends on what follows the block


cdef inline uint8_t next_byte(JsonRecovery* recovery, const uint8_t** at) noexcept nogil:
    """Moves to the next byte that is not blank."""
    at[0] = skip_blanks(recovery.tree, at[0])
    recovery.saw_end |= at[0] == recovery.tree.end
    return byte_at(recovery.tree, at[0])


cdef const uint8_t* past_value(JsonRecovery* recovery, const uint8_t* at) noexcept nogil:
    at = json_skip(recovery.tree, at, 0)
    recovery.saw_end |= at == NULL and recovery.tree.problem_at >= recovery.tree.end
    return at


cdef bint starts_object(JsonRecovery* recovery, const uint8_t* at) noexcept nogil:
    if at[0] != c"{":
        return False
    at += 1
    return next_byte(recovery, &at) == c'"'


cdef bint ends_document(JsonRecovery* recovery, const uint8_t* at) noexcept nogil:
    """Whether what follows the `]` at `at` fits the levels around the array of records."""
    cdef int level
    at += 1
    for level in range(recovery.depth - 2, -1, -1):
        if recovery.levels[level].closing == c"]":
            return next_byte(recovery, &at) in b",]"
        while next_byte(recovery, &at) in b",:":
            at += 1
            next_byte(recovery, &at)
            at = past_value(recovery, at)
            if at == NULL:
                return False
        if byte_at(recovery.tree, at) != c"}":
            return False
        at += 1
    return next_byte(recovery, &at) in b"{[\0"


cdef RunKind follow_run(JsonRecovery* recovery, const uint8_t** at, Py_ssize_t reach) noexcept nogil:
    """Moves past the whole objects, one after another, that start at `at`."""
    cdef const uint8_t* start = at[0]
    cdef const uint8_t* after = start
    cdef uint8_t following = c"{"
    while following == c"{" and after - start < reach:
        after = past_value(recovery, after)
        if after == NULL:
            return BROKEN_RUN
        at[0] = after
        following = next_byte(recovery, &after)
        if following == c",":
            after += 1
            following = next_byte(recovery, &after)
    if following == c"{" or following == c"]" and recovery.depth and ends_document(recovery, after):
        return RECORD_RUN
    return NESTED_RUN if following in b'"]}' else BROKEN_RUN


cdef const uint8_t* malformed_line_end(JsonRecovery* recovery, const uint8_t* start) noexcept nogil:
    """For NDJSON: the end of the line, or another record on it. Lines that start with a key continue an object."""
    cdef const Tree* tree = recovery.tree
    cdef const uint8_t* at = start + 1
    cdef const uint8_t* following
    cdef bint spread = False
    while at < tree.end:
        if at[0] == c"\n":
            following = at
            spread = spread or start[0] == c"{" and next_byte(recovery, &following) == c'"'
            if not spread or byte_at(tree, at + 1) == c"{":
                return at
        elif at[0] == c"{" and at >= tree.problem_at and (at - 1)[0] in b"}\0" and starts_object(recovery, at):
            return at
        at += 1
    recovery.saw_end = True
    return at


cdef const uint8_t* malformed_item_end(JsonRecovery* recovery, const uint8_t* start) noexcept nogil:
    """For any other layout: the next object that is no part of this record, or the `]` after the last record."""
    cdef const Tree* tree = recovery.tree
    cdef const uint8_t* problem_at = tree.problem_at
    cdef const uint8_t* at = start + 1
    cdef const uint8_t* after
    cdef int32_t arrays = tree.open_arrays + (start[0] == c"["), lines = 0
    cdef uint8_t last = start[0]
    cdef bint starts_line = False, indented = False, is_likely
    cdef RunKind run
    while at < tree.end:
        after = at + 1
        if at[0] == c"\n":
            lines, starts_line = lines + 1, True
            indented |= byte_at(tree, after) in b" \t"
        elif at[0] == c"{":
            is_likely = at >= problem_at and arrays == 0 and last in b",}\0"
            is_likely |= starts_line and lines == 1 and last not in b":["
            is_likely |= (at - 1)[0] == c"\n" and (indented or last not in b":[,")
            # A string that has lost its closing quote takes the next record's `{"` before any problem shows.
            if (is_likely or at + 2 >= problem_at or starts_line and lines == 1) and starts_object(recovery, at):
                after = at
                run = follow_run(recovery, &after, LIKELY_RUN if is_likely else UNLIKELY_RUN)
                if run == RECORD_RUN or run == BROKEN_RUN and is_likely:
                    return at
                after = max(after, at + 1)
        elif at >= problem_at and at[0] in b"[]":
            if at[0] == c"]" and arrays == 0 and recovery.depth and ends_document(recovery, at):
                return at
            arrays = arrays + 1 if at[0] == c"[" else max(arrays - 1, 0)
        if not is_blank(at[0]):
            last, starts_line = (after - 1)[0], False
        at = after
    recovery.saw_end = True
    return at


cdef const uint8_t* trim_malformed(const uint8_t* start, const uint8_t* end, bint and_commas) noexcept nogil:
    while end > start + 1 and (is_blank((end - 1)[0]) or (end - 1)[0] == 0 or and_commas and (end - 1)[0] == c","):
        end -= 1
    return end


cdef const char* name_usual_mistake(const Tree* tree, const uint8_t* at, const char* problem) noexcept nogil:
    if problem == JSON_KEY_EXPECTED and at[0] == c"}" or problem == JSON_VALUE_EXPECTED and at[0] == c"]":
        return "invalid JSON: a comma before a closing bracket"
    if has_prefix(tree, at, "NaN", 3) or has_prefix(tree, at, "Infinity", 8):
        return "invalid JSON: NaN and Infinity are not JSON numbers; write null"
    if at[0] == c"x" and problem == JSON_UNKNOWN_ESCAPE:
        return "invalid JSON: \\x is not a JSON escape; nginx's log_format needs escape=json"
    return problem
