# Where a malformed JSON record ends. Its quotes and brackets cannot be trusted, so an object after the damage may be
# the next record or part of this one. What follows it tells: a run of nested objects ends in the rest of the record
# around it, and a run of records goes on, or ends with the document. Where nothing tells, nothing is guessed.

cdef enum:
    LONGEST_RUN = 1 << 20  # a longer one is of records, unless records are nearly as long

cdef enum RunKind:
    RECORD_RUN
    NESTED_RUN
    UNPROVED_RUN  # it meets more damage or the end of a cut-off document, or is no longer than a record may be


cdef struct JsonLevel:
    uint8_t closing
    int32_t steps  # of the record path, that lead to it


cdef struct JsonRecovery:
    Tree* tree
    const JsonLevel* levels  # around the records
    int depth
    bint long_records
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


cdef bint opens_alike(const Tree* tree, const uint8_t* first, const uint8_t* second) noexcept nogil:
    """Whether two objects have the same first key."""
    first, second = skip_blanks(tree, first + 1), skip_blanks(tree, second + 1)
    return has_prefix(tree, second, <const char*>first, find_byte(tree, first + 1, c'"') + 1 - first)


cdef bint ends_document(JsonRecovery* recovery, const uint8_t* at) noexcept nogil:
    """Whether what follows the `]` at `at` fits the levels around the array of records."""
    cdef int level
    at += 1
    for level in range(recovery.depth - 2, -1, -1):
        if recovery.levels[level].closing == c"]":
            if next_byte(recovery, &at) != c",":
                return byte_at(recovery.tree, at) == c"]"
            at += 1
            return next_byte(recovery, &at) in b"{["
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


cdef RunKind follow_run(JsonRecovery* recovery, const uint8_t** at) noexcept nogil:
    """Moves past the whole objects, one after another, that start at `at` or after a comma there."""
    cdef const uint8_t* start = at[0]
    cdef const uint8_t* after = start
    cdef uint8_t following
    while True:
        following = next_byte(recovery, &after)
        if following == c",":
            after += 1
            following = next_byte(recovery, &after)
        if following != c"{":
            break
        if after - start > LONGEST_RUN:
            return UNPROVED_RUN if recovery.long_records else RECORD_RUN
        after = past_value(recovery, after)
        if after == NULL:
            return UNPROVED_RUN
        at[0] = after
    if following == c"]" and ends_document(recovery, after) if recovery.depth else after == recovery.tree.end:
        return RECORD_RUN
    return NESTED_RUN if following in b'"]}' else UNPROVED_RUN


cdef const uint8_t* loose_string_end(JsonRecovery* recovery, const uint8_t* at) noexcept nogil:
    """The quote that closes a string which may hold unescaped ones. NULL if it runs into a line end or an object."""
    cdef const uint8_t* after
    cdef uint8_t last = 0
    at += 1
    while at < recovery.tree.end and at[0] != c"\n":
        after = at + 1
        if at[0] == c'"':
            if next_byte(recovery, &after) in b",:]}":
                return at
            if last == c"{":
                return NULL
        elif at[0] == c"\\":
            after += 1
        last = last if is_blank(at[0]) else at[0]
        at = after
    recovery.saw_end |= at >= recovery.tree.end
    return NULL


cdef const uint8_t* balanced_end(JsonRecovery* recovery, const uint8_t* at) noexcept nogil:
    """Past the bracket that closes the one at `at`, if only words and strings are wrong between them. Else NULL."""
    cdef const uint8_t* after
    cdef uint8_t closings[MAX_DEPTH]
    cdef uint8_t last = 0, closing = 0
    cdef Py_ssize_t depth = 0
    while at < recovery.tree.end:
        if at[0] in b"{[":
            if closing == c"}" and last != c":":
                return NULL
            closing = at[0] + 2
            if depth < MAX_DEPTH:
                closings[depth] = closing
            depth += 1
        elif depth == 0 or at[0] in b"}]" and closing and at[0] != closing:
            return NULL
        elif at[0] in b"}]":
            depth -= 1
            if depth == 0:
                at += 1
                after = at
                # At the very end, the brackets around the records have been taken for this one's.
                if recovery.depth and not next_byte(recovery, &after):
                    return NULL
                return at
            closing = closings[depth - 1] if depth <= MAX_DEPTH else 0
        elif at[0] == c'"' and last in b"{[,:":
            at = loose_string_end(recovery, at)
            if at == NULL:
                return NULL
        last = last if is_blank(at[0]) else at[0]
        at += 1
    recovery.saw_end = True
    return NULL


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
    """For any other layout: where the next record or the `]` after the last one is. NULL if that cannot be told."""
    cdef Tree* tree = recovery.tree
    cdef const uint8_t* problem_at = tree.problem_at
    cdef const uint8_t* at = balanced_end(recovery, start)
    cdef const uint8_t* after = at
    cdef int32_t lines = 0
    cdef uint8_t last = start[0]
    cdef bint starts_line = False, indented = False, has_own_line, is_outdented
    cdef RunKind run
    if at and follow_run(recovery, &after) != NESTED_RUN:
        return at
    at = start + 1
    while at < tree.end:
        after = at + 1
        if at[0] == c"\n":
            lines, starts_line = lines + 1, True
            indented |= byte_at(tree, after) in b" \t"
        elif at[0] == c"{":
            has_own_line = starts_line and lines == 1 and last not in b":["
            is_outdented = (at - 1)[0] == c"\n" and indented
            tree.lists_objects |= last == c"["
            # A string that has lost its closing quote takes the next record's `{"` before any problem shows.
            if (has_own_line or is_outdented or at + 2 >= problem_at) and starts_object(recovery, at):
                after = at
                run = follow_run(recovery, &after)
                # A stray brace before a key looks like a record after one that was cut short.
                if at == problem_at and last == c"," and not has_own_line and not opens_alike(tree, start, at):
                    run, after = NESTED_RUN, at
                if run == RECORD_RUN:
                    return at
                if run == UNPROVED_RUN and (is_outdented or last not in b":["):
                    return at if has_own_line or is_outdented or not tree.lists_objects else NULL
                after = max(after, at + 1)
        elif at >= problem_at and at[0] == c"]" and recovery.depth and ends_document(recovery, at):
            # A stray one before a nested value looks like the end of one array before another.
            if recovery.depth > 1 or not next_byte(recovery, &after):
                return at
            after = at + 1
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
