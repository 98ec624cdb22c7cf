# Finds the records in JSON input: objects one after another, the items of an array, or either of those at a path.
# Each step reads one thing (a record, a bracket, a key with the value to skip), and changes the parser's state only
# once that thing is whole, so a block may end anywhere.

cdef enum:
    RECORD_SEPARATOR = 0x1E  # of RFC 7464; what follows is a record, whatever the path

cdef const char* JSON_CUT_OFF = "the JSON document is cut off: it ends before its closing bracket"
cdef const char* JSON_AFTER_RECORD = "invalid JSON: unexpected text after the closing brace"


cdef class JsonParser(RecordParser):
    """`record` is the path to the records. Unless `arrays`, a top-level array is malformed, as in NDJSON.

    A subclass for a log format declares slots, and fills them in `derive` from the paths that it has located.
    With `prefixed`, what precedes the first `{` of a line is skipped, and a line without one is ignored.
    """

    cdef str record
    cdef Choice record_path
    cdef int32_t step_count
    cdef bint arrays, prefixed, final
    cdef bint after_separator
    cdef bint path_found, path_missed  # by any member so far
    cdef bint entered                  # the current document has the path, or an array on the way to it
    cdef JsonLevel levels[MAX_DEPTH]
    cdef int depth
    cdef bint long_records
    cdef Buffer located  # of Choice

    def __init__(self, plan, str record=".", bint arrays=False, bint prefixed=False):
        RecordParser.__init__(self, plan)
        self.tree.unescape = json_unescape_node
        self.record, self.arrays, self.prefixed = record, arrays, prefixed
        steps = [(False, name) for name in record.split("/") if name not in ("", ".")]
        self.record_path.paths = <Path*>allocate(1, sizeof(Path))
        self.record_path.count, self.step_count = 1, len(steps)
        compile_path(&self.tree, self.record_path.paths, AT_RECORD, steps, False)
        reclassify_names(&self.tree)
        if steps:
            self.set_context(bytes([RECORD_SEPARATOR]))

    def __dealloc__(self):
        cdef size_t index
        choice_release(&self.record_path)
        for index in range(self.located.size // sizeof(Choice)):
            choice_release(<Choice*>self.located.data + index)
        release(&self.located)

    # For log formats

    @cython.final
    cdef int32_t locate(self, paths) except -1:
        """A handle for `look` and `take`, which give the first of the paths that has a value."""
        cdef int32_t handle = self.located.size // sizeof(Choice)
        cdef Choice empty = Choice(NULL, 0, False)
        if not put(&self.located, &empty, sizeof(Choice)):
            raise MemoryError
        compile_choice(&self.tree, <Choice*>self.located.data + handle, paths, False, False)
        reclassify_names(&self.tree)
        return handle

    cdef int derive(self) except -1 nogil:
        """Fills the declared slots from the record; 0 ignores it."""
        return 1

    @cython.final
    cdef inline Value look(self, int32_t handle) noexcept nogil:
        return self.located_value(handle, False)

    @cython.final
    cdef inline Value take(self, int32_t handle) noexcept nogil:
        """Also keeps the value out of the rest."""
        return self.located_value(handle, True)

    @cython.final
    cdef Value located_value(self, int32_t handle, bint hide) noexcept nogil:
        cdef Tree* tree = &self.tree
        cdef const Choice* choice = <const Choice*>self.located.data + handle
        cdef Value value
        cdef int32_t number, index
        for number in range(choice.count):
            index = first_node(tree, &choice.paths[number], 0)
            if index >= 0:
                if hide:
                    hide_node(tree, index)
                if counts_as_value(choice, value_of(tree, &tree.nodes[index])):
                    return tree.nodes[index].value
        memset(&value, 0, sizeof(value))
        return value

    @cython.final
    cdef int add_derived_record(self, const uint8_t* start, const uint8_t* end) except -1 nogil:
        cdef Tree* tree = &self.tree
        cdef int32_t slots_end = tree.slots_end, slot
        cdef int32_t* children = tree.children[1]
        cdef bint wanted
        # While `derive` runs the slots match no path, so that it sees the record's own keys of the same names.
        for slot in range(1, slots_end):
            tree.nodes[slot].value.kind, tree.nodes[slot].field = ABSENT, NO_FIELD
        forget_layout(tree)
        index_children(tree, 0, children)
        wanted = self.derive()
        for slot in range(1, slots_end):
            tree.nodes[slot].field = tree.names.entries[tree.nodes[slot].name].field
            children[tree.nodes[slot].field] = slot
        return self.add_indexed_record(start, end) if wanted else self.add_ignored(start, end)

    # Reading

    cdef Py_ssize_t tokenize(self, const uint8_t* data, Py_ssize_t size, bint final) except -1 nogil:
        cdef Py_ssize_t bom = self.skip_bom(data, size, final)
        cdef const uint8_t* at = data + max(bom, 0)
        cdef const uint8_t* after
        if bom < 0:
            return 0
        self.final = final
        json_start_block(&self.tree)
        while True:
            at = self.skip_padding(at)
            after = self.step(at) if at < self.tree.end else at
            if after == at:
                break
            at = after
        if final:
            self.check_ending()
        return at - data

    @cython.final
    cdef inline const uint8_t* skip_padding(self, const uint8_t* at) noexcept nogil:
        """Commas between records are not checked: a missing or extra one changes no record."""
        while at < self.tree.end and at[0] <= c",":
            if at[0] == RECORD_SEPARATOR:
                self.after_separator = True
            elif not (is_blank(at[0]) or at[0] == 0 or at[0] == c","):
                break
            at += 1
        return at

    @cython.final
    cdef inline const uint8_t* step(self, const uint8_t* at) except NULL nogil:
        """Returns `at` itself if more input is needed, as do the steps below."""
        cdef JsonLevel level = self.levels[self.depth - 1] if self.depth else JsonLevel(0, 0)
        if self.depth:
            if at[0] == level.closing:
                return self.leave(at)
            if level.closing == c"}":
                return self.step_member(at, level.steps)
        elif unlikely(self.prefixed):
            return self.step_line(at)
        elif unlikely(at[0] == 0xEF) and has_prefix(&self.tree, at, b"\xef\xbb\xbf", 3):
            return at + 3  # of a file that was appended to another
        elif at[0] == c"[" and self.arrays:
            return self.enter(at, 0)
        if likely(level.steps == self.step_count) or self.after_separator or at[0] != c"{":
            return self.step_record(at, at)
        return self.enter(at, level.steps)

    @cython.final
    cdef const uint8_t* enter(self, const uint8_t* at, int32_t steps) except NULL nogil:
        if self.depth == MAX_DEPTH:
            self.refuse_document(at, TOO_DEEP)
        self.levels[self.depth] = JsonLevel(at[0] + 2, steps)
        self.depth += 1
        return at + 1

    @cython.final
    cdef const uint8_t* leave(self, const uint8_t* at) except NULL nogil:
        self.depth -= 1
        if self.depth == 0:
            if at[0] == c"}" and not self.entered:
                self.add_malformed(at, at + 1, "the JSON document that ends here has nothing at the records' path")
            self.entered = False
        return at + 1

    @cython.final
    cdef const uint8_t* step_member(self, const uint8_t* start, int32_t steps) except NULL nogil:
        """A member of an object around the records: entered if it is on the path, else skipped."""
        cdef Tree* tree = &self.tree
        cdef const uint8_t* at = json_key(tree, start)
        cdef bint on_path
        if at and at < tree.end:
            on_path = tree.names.entries[tree.last_name].field == self.record_path.paths.steps[steps].field
            self.path_found |= on_path and steps + 1 == self.step_count
            self.entered |= on_path and (steps + 1 == self.step_count or at[0] == c"[")
            self.path_missed |= not on_path
            if on_path and at[0] == c"{" and steps + 1 == self.step_count:
                return self.step_lone_record(start, at)
            if on_path and at[0] | 32 == c"{":  # or "["
                return self.enter(at, steps + 1)
            at = json_skip(tree, at, self.depth)
        end_record(tree)
        if (at or tree.problem_at) == tree.end:  # even a whole number may go on
            return self.step_cut_off(start, JSON_CUT_OFF)
        if at == NULL:
            self.refuse_document(start, tree.problem)
        return at

    @cython.final
    cdef const uint8_t* step_lone_record(self, const uint8_t* key, const uint8_t* start) except NULL nogil:
        cdef const uint8_t* end = json_record(&self.tree, start)
        if end:
            self.add_record(start, end)
            return end
        if self.tree.problem_at < self.tree.end:
            self.refuse_document(start, self.tree.problem)
        return self.step_cut_off(key, JSON_CUT_OFF)

    @cython.final
    cdef const uint8_t* step_cut_off(self, const uint8_t* start, const char* reason) except NULL nogil:
        if not self.final:
            return start
        self.add_malformed_at(start, self.tree.end, reason, self.tree.end)
        self.open_tail, self.depth = True, 0
        return self.tree.end

    @cython.final
    cdef const uint8_t* step_line(self, const uint8_t* start) except NULL nogil:
        cdef const uint8_t* end = find_byte(&self.tree, start, c"\n")
        cdef const uint8_t* opening = <const uint8_t*>memchr(start, c"{", end - start)
        if opening:
            return self.step_record(start, opening)
        if end == self.tree.end and not self.final:
            return start
        self.add_ignored(start, trim_malformed(start, end, False))
        self.open_tail = end == self.tree.end
        return end

    @cython.final
    cdef inline const uint8_t* step_record(self, const uint8_t* start, const uint8_t* opening) except NULL nogil:
        cdef Tree* tree = &self.tree
        cdef const uint8_t* end = json_record(tree, opening)
        cdef const uint8_t* after = self.check_after_record(opening, end) if likely(end != NULL) else NULL
        if unlikely(after == NULL):
            return self.step_malformed(start)
        if unlikely(after == tree.end):
            if not self.final:
                return start
            self.open_tail = self.depth == 0
        if unlikely(tree.slots_end > 1):
            self.add_derived_record(start, end)
        else:
            self.add_record(start, end)
        self.after_separator = False
        self.long_records |= end - start > LONGEST_RUN // 4
        return after

    @cython.final
    cdef inline const uint8_t* check_after_record(self, const uint8_t* start, const uint8_t* end) noexcept nogil:
        """A stray brace can close a record early, as in `{"a":1},"b":2}`, so what follows must look right."""
        cdef Tree* tree = &self.tree
        cdef const uint8_t* at = end
        cdef bint comma = False
        while likely(at < tree.end):
            if likely(at[0] == c"\n"):
                return self.check_next_line(start, end, at) if self.arrays else at
            if at[0] in b"{\0\x1e" or self.depth and at[0] == c"]":
                break
            if at[0] == c"," and not comma:
                comma = True
            elif not is_blank(at[0]):
                if comma and self.depth and not self.resumes_object(at):
                    break
                return refuse(tree, tree.problem_at if comma and self.depth else at, JSON_AFTER_RECORD)
            at += 1
        return at

    @cython.final
    cdef const uint8_t* check_next_line(
        self, const uint8_t* start, const uint8_t* end, const uint8_t* line_end
    ) noexcept nogil:
        """It may go on with a record that is spread over lines."""
        cdef Tree* tree = &self.tree
        cdef const uint8_t* at = skip_blanks(tree, line_end)
        if likely(byte_at(tree, at) == c"{") or end - start > 2 and not memchr(start, c"\n", end - start):
            return line_end
        if at == tree.end:
            return line_end if self.final else at
        if at[0] == c"}" or self.resumes_object(at):
            return refuse(tree, at if at[0] == c"}" else tree.problem_at, JSON_AFTER_RECORD)
        return line_end

    @cython.final
    cdef bint resumes_object(self, const uint8_t* at) noexcept nogil:
        """Whether a key stands where an item of the array should, or the block ends before that is known."""
        cdef Tree* tree = &self.tree
        cdef int flags
        if at[0] != c'"':
            return False
        at = json_string(tree, at, &flags)
        if at == NULL:
            return tree.problem_at == tree.end and not self.final
        tree.problem_at = skip_blanks(tree, at)
        return byte_at(tree, tree.problem_at) == c":" or tree.problem_at == tree.end and not self.final

    @cython.final
    cdef const uint8_t* step_malformed(self, const uint8_t* start) except NULL nogil:
        cdef Tree* tree = &self.tree
        cdef const uint8_t* at = tree.problem_at
        cdef bint lists_objects = tree.lists_objects
        cdef bint long_records = self.long_records or at - start > LONGEST_RUN // 4
        cdef JsonRecovery recovery = JsonRecovery(tree, &self.levels[0], self.depth, long_records, at >= tree.end)
        cdef const char* problem = tree.problem
        cdef const uint8_t* end
        if recovery.saw_end and not self.final:
            return start
        end = malformed_item_end(&recovery, start) if self.arrays else malformed_line_end(&recovery, start)
        if recovery.saw_end and not self.final:
            tree.lists_objects = lists_objects  # or the result would depend on where the block ends
            return start
        if end == NULL:
            if at < tree.end:
                self.refuse_damage(start, problem)
            end = at
        if at == tree.end or at > end:
            problem = "invalid JSON: the record is cut off"
        else:
            problem = name_usual_mistake(tree, at, problem)
        self.add_malformed_at(start, trim_malformed(start, end, self.depth > 0), problem, at)
        self.after_separator = False
        if end == tree.end:
            self.open_tail, self.depth = True, 0
        return end

    @cython.final
    cdef int check_ending(self) except -1 nogil:
        if self.depth:
            self.step_cut_off(self.tree.end, JSON_CUT_OFF)
        elif self.path_missed and not self.path_found and not self.open_tail:
            with gil:
                raise InputError(f"the JSON has nothing at the path {self.record!r}; check --record")
        return 0

    @cython.final
    cdef int refuse_document(self, const uint8_t* at, const char* problem) except -1 nogil:
        with gil:
            raise InputError(
                f"{problem.decode('utf-8')}, outside the records at {self.record!r}",
                excerpt_of(at, find_byte(&self.tree, at, c"\n") - at),
            )
