# Where a malformed JSON record ends. Its quotes and braces cannot be trusted, so this looks for what starts the next
# record instead. Two mistakes are possible: swallowing a good record, and taking an object nested in the bad one for
# a record. An object follows a comma only inside an array, so counting square brackets tells those apart.
#
# These functions return NULL where the answer depends on bytes past the end of a block that is not the last.

cdef inline bint starts_json_record(const Tree* tree, const uint8_t* at, bint* undecided) noexcept nogil:
    at = skip_blanks(tree, at)
    if byte_at(tree, at) == c"{":
        at = skip_blanks(tree, at + 1)
        if byte_at(tree, at) == c'"':
            return True
    undecided[0] |= at == tree.end
    return False


cdef inline bint closes_record_array(const Tree* tree, const uint8_t* at, bint* undecided) noexcept nogil:
    """Whether the `]` before `at` is followed by the end, or by more of the object around the array."""
    at = skip_blanks(tree, at)
    if byte_at(tree, at) == c",":
        at = skip_blanks(tree, at + 1)
        undecided[0] |= at == tree.end
        return byte_at(tree, at) == c'"'
    undecided[0] |= at == tree.end
    return at == tree.end or at[0] == c"}"


cdef const uint8_t* malformed_json_end(
    const Tree* tree, const uint8_t* start, bint in_array, bint final
) noexcept nogil:
    cdef const uint8_t* at = start
    cdef const uint8_t* following
    cdef int32_t arrays = tree.open_arrays
    cdef bint first_line = True, undecided = False, found = False
    cdef uint8_t last = 0
    while at < tree.end:
        if at[0] == c"\n":
            if first_line:
                # Only an object whose next line starts with a key is spread over lines.
                following = skip_blanks(tree, at) if start[0] == c"{" else at
                undecided = following == tree.end
                found = byte_at(tree, following) != c'"' and not (in_array and start[0] == c"[")
                first_line = False
            else:
                undecided = at + 1 == tree.end
                found = byte_at(tree, at + 1) == c"{" and last not in b":["
        elif at[0] == 0:
            undecided = at + 1 == tree.end
            found = byte_at(tree, at + 1) == c"{"
        elif at >= tree.problem_at:
            if at[0] == c"[":
                arrays += 1
            elif at[0] == c"]" and arrays:
                arrays -= 1
            elif at[0] == c"]":
                found = in_array and closes_record_array(tree, at + 1, &undecided)
            elif at[0] == c"{" and arrays == 0:
                found = (last == c"}" or in_array and last == c",") and starts_json_record(tree, at, &undecided)
            elif at[0] == c"," and arrays == 0:
                found = in_array and start[0] != c"{" and starts_json_record(tree, at + 1, &undecided)
        if undecided and not final:
            return NULL
        if found and at > start:
            return at
        found = False
        if not is_blank(at[0]):
            last = at[0]
        at += 1
    return at if final else NULL


cdef const uint8_t* trim_malformed(const uint8_t* start, const uint8_t* end, bint and_commas) noexcept nogil:
    while end > start + 1 and (is_blank((end - 1)[0]) or (end - 1)[0] == 0 or and_commas and (end - 1)[0] == c","):
        end -= 1
    return end


cdef void name_usual_mistake(Tree* tree) noexcept nogil:
    cdef const uint8_t* at = tree.problem_at
    if tree.problem == JSON_KEY_EXPECTED and at[0] == c"}" or tree.problem == JSON_VALUE_EXPECTED and at[0] == c"]":
        tree.problem = "invalid JSON: a comma before a closing bracket"
    elif has_prefix(tree, at, "NaN", 3) or has_prefix(tree, at, "Infinity", 8):
        tree.problem = "invalid JSON: NaN and Infinity are not JSON numbers; write null"
    elif at[0] == c"x" and tree.problem == JSON_UNKNOWN_ESCAPE:
        tree.problem = "invalid JSON: \\x is not a JSON escape; nginx's log_format needs escape=json"
