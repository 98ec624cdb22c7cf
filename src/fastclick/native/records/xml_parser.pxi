# Finds the records in an XML document, by walking the elements around them. As in json_parser.pxi, each step
# changes the parser's state only once the thing that it reads is whole, and returns its start if it needs more.

from libc.string cimport strlen

cdef const char* XML_RECORD_MARKER = "<?fastclick record?>"  # the next element is a record, whatever the path
cdef const char* XML_CUT_OFF = "the XML document is cut off: it ends before its last end tag"


cdef struct RecordStep:
    int32_t first  # its fields, in XmlParser.step_fields
    int32_t end
    bint negated


@cython.final
cdef class XmlParser(RecordParser):
    """`record` is a path of element names, which starts at the root if it starts with `/`, else at any depth.

    A step is `a`, `a|b`, `*`, or `!a|b`: any element, but for an `a` or `b` that comes before the first record.
    """

    cdef str record
    cdef Buffer steps        # of RecordStep
    cdef Buffer step_fields  # of int32_t
    cdef int32_t last_step
    cdef bint anchored, final
    cdef bint after_marker, in_doctype, past_headers, found_any, skipped_any
    cdef int32_t open_names[MAX_DEPTH]
    cdef int depth
    cdef int record_depth       # of the last record; -1 until known
    cdef int32_t record_parent  # of the last record
    cdef int32_t record_name    # known to be a record's at this place

    def __init__(self, plan, str record):
        cdef RecordStep step
        cdef int32_t field
        load_html_entities()
        self.tree.is_xml, self.tree.nesting_reach = True, DOUBTFUL_NESTING
        RecordParser.__init__(self, plan)
        self.tree.unescape = xml_unescape_node
        self.record, self.anchored = record, record.startswith("/") and not record.startswith("//")
        for text in [text for text in record.split("/") if text not in ("", ".")] or ["*"]:
            step.first, step.negated = self.step_fields.size >> 2, text == "*" or text.startswith("!")
            for name in text.removeprefix("!").split("|") if text != "*" else ():
                field = add_field(&self.tree, name)
                keep(&self.tree, &self.step_fields, &field, sizeof(field))
            step.end = self.step_fields.size >> 2
            keep(&self.tree, &self.steps, &step, sizeof(step))
        reclassify_names(&self.tree)
        self.last_step = self.steps.size // sizeof(RecordStep) - 1
        self.record_depth = self.last_step if self.anchored else -1
        self.found_any = step.negated  # a path that names no record cannot be misspelt
        self.set_context(XML_RECORD_MARKER)

    def __dealloc__(self):
        release(&self.steps)
        release(&self.step_fields)

    cdef Py_ssize_t tokenize(self, const uint8_t* data, Py_ssize_t size, bint final) except -1 nogil:
        cdef Py_ssize_t bom = self.skip_bom(data, size, final)
        cdef const uint8_t* at = data + max(bom, 0)
        cdef const uint8_t* after
        if bom < 0:
            return 0
        self.final = final
        xml_start_block(&self.tree)
        while True:
            while at < self.tree.end and at[0] <= 32:
                at += 1
            after = self.step(at) if at < self.tree.end else at
            if after == at:
                break
            at = after
        if final:
            self.check_ending()
        return at - data

    cdef inline const uint8_t* step(self, const uint8_t* at) except NULL nogil:
        if unlikely(at[0] != c"<"):
            return self.step_text(at)
        if unlikely(byte_at(&self.tree, at + 1) in b"!?"):
            return self.step_declaration(at)
        if unlikely(byte_at(&self.tree, at + 1) == c"/"):
            return self.step_end_tag(at)
        return self.step_start_tag(at)

    # Which elements are records

    cdef bint step_allows(self, int32_t number, int32_t name, bint is_last) noexcept nogil:
        cdef RecordStep step = (<const RecordStep*>self.steps.data)[number]
        cdef int32_t index
        if step.negated and is_last and self.past_headers:
            return True
        for index in range(step.first, step.end):
            if (<const int32_t*>self.step_fields.data)[index] == self.tree.names.entries[name].field:
                return not step.negated
        return step.negated

    cdef bint is_record(self, int32_t name) noexcept nogil:
        """A path that is not anchored also matches in a dump that lacks the outer elements."""
        cdef int32_t last = self.last_step
        if self.is_second_root(name):
            return self.tree.names.entries[name].traits & RECORD_TAG  # appended after the root was closed
        if self.anchored and self.depth != last or not self.step_allows(last, name, True):
            return False
        if self.depth < last and (<const RecordStep*>self.steps.data)[last].negated:
            return False
        return self.is_on_path()

    cdef bint is_on_path(self) noexcept nogil:
        cdef int32_t up
        for up in range(1, min(self.last_step, self.depth) + 1):
            if not self.step_allows(self.last_step - up, self.open_names[self.depth - up], False):
                return False
        return True

    cdef bint is_second_root(self, int32_t name) noexcept nogil:
        return self.depth == 0 and self.record_parent and self.anchored and not self.step_allows(0, name, False)

    cdef bint is_between_records(self) noexcept nogil:
        if self.depth == 0:
            return True
        if self.depth != self.record_depth or not self.is_on_path():
            return False
        return self.anchored or self.open_names[self.depth - 1] == self.record_parent

    # Steps

    cdef inline const uint8_t* step_start_tag(self, const uint8_t* start) except NULL nogil:
        cdef Tree* tree = &self.tree
        cdef const uint8_t* at = xml_name(tree, start + 1)
        cdef int32_t name = tree.last_name
        tree.nested_at = NULL
        if unlikely(at == NULL):
            return self.step_malformed(start)
        start_record(tree)
        tree.last_name = name
        if unlikely(name != self.record_name) and not self.after_marker:
            if not self.is_record(name):
                return self.step_outer_element(start, at, name)
            self.note_record(name)
        tree.nodes[0].name = name
        at = xml_element(tree, at, 0, 1)
        if unlikely(at == NULL):
            return self.step_malformed(start)
        if unlikely(tree.nested_at != NULL):
            tree.nesting_reach = MAX_RECORD
        self.add_record(start, at)
        self.after_marker = False
        return at

    cdef void note_record(self, int32_t name) noexcept nogil:
        self.tree.names.entries[name].traits |= RECORD_TAG
        self.record_name = name if name < self.tree.lasting else 0
        if self.depth:
            self.record_depth, self.record_parent = self.depth, self.open_names[self.depth - 1]
        self.found_any = self.past_headers = True

    cdef const uint8_t* step_outer_element(
        self, const uint8_t* start, const uint8_t* at, int32_t name
    ) except NULL nogil:
        cdef bint empty = False
        at = xml_start_tag(&self.tree, at, 0, &empty)
        if at == NULL:
            return self.step_stray(start, self.tree.problem)
        if self.is_second_root(name):
            self.add_malformed(start, at, "another root element follows the document; its content is not read")
        self.skipped_any |= self.depth > 0 or empty
        if not empty:
            if self.depth == MAX_DEPTH:
                with gil:
                    raise InputError(f"the XML is {TOO_DEEP.decode('utf-8')}")
            self.tree.lasting = max(self.tree.lasting, name + 1)
            self.open_names[self.depth] = name
            self.go_to_depth(self.depth + 1)
        end_record(&self.tree)
        return at

    cdef void go_to_depth(self, int depth) noexcept nogil:
        self.depth, self.record_name = depth, 0
        self.past_headers &= depth >= self.record_depth

    cdef const uint8_t* step_end_tag(self, const uint8_t* start) except NULL nogil:
        cdef const uint8_t* at = xml_end_tag(&self.tree, start, self.open_names[self.depth - 1] if self.depth else 0)
        cdef int depth
        if at and self.depth:
            self.go_to_depth(self.depth - 1)
            return at
        if at == NULL and self.tree.problem_at == self.tree.end and not self.final:
            return start
        # It may close an outer element. Those left open may hide records, so that is still reported.
        for depth in range(self.depth - 2, -1, -1):
            at = xml_end_tag(&self.tree, start, self.open_names[depth])
            if at:
                self.add_malformed(start, at, XML_NOT_CLOSED)
                self.go_to_depth(depth)
                return at
        return self.step_stray(start, "invalid XML: an end tag has no start tag")

    cdef const uint8_t* step_declaration(self, const uint8_t* start) except NULL nogil:
        """A comment or the like; or, before the root, the DOCTYPE or a declaration in it, which is not read."""
        cdef Tree* tree = &self.tree
        cdef const uint8_t* at
        if self.depth == 0 and start[1] == c"!" and byte_at(tree, start + 2) | 32 >= c"a" and start[2] != c"[":
            at = xml_tag_end(tree, start)
            if at and (at - 1)[0] != c">":
                self.in_doctype = True
                at += 1
        else:
            at = xml_aside(tree, start)
        if at == NULL:
            return self.step_stray(start, tree.problem)
        self.after_marker |= has_prefix(tree, start, XML_RECORD_MARKER, strlen(XML_RECORD_MARKER))
        return at

    cdef const uint8_t* step_text(self, const uint8_t* start) except NULL nogil:
        cdef const uint8_t* end = find_byte(&self.tree, start, c"<")
        if end == self.tree.end and not self.final:
            return start
        if self.in_doctype:
            self.in_doctype = memchr(start, c"]", end - start) == NULL
            return end
        if has_prefix(&self.tree, start, b"\xef\xbb\xbf", 3):
            return start + 3  # of a document that was appended to another
        if not self.is_between_records():
            return end
        return self.step_stray(start, "invalid XML: text between the records")

    cdef const uint8_t* step_stray(self, const uint8_t* start, const char* reason) except NULL nogil:
        """Damage outside the records, up to the next tag; it may be what is left of one."""
        cdef const uint8_t* end = find_byte(&self.tree, start + 1, c"<")
        cdef XmlRecovery recovery = self.recovery()
        if start[0] == c"<" and self.tree.problem_at == self.tree.end:
            end = self.tree.end
        if end == self.tree.end and not self.final:
            return start
        if recovery.nests or self.past_headers and self.is_between_records():
            end = headless_end(&recovery, end)
        if recovery.saw_end and not self.final:
            return start
        return self.add_damage(start, end, reason, start)

    cdef XmlRecovery recovery(self) noexcept nogil:
        cdef int32_t parent = self.open_names[self.depth - 1] if self.depth else 0
        return XmlRecovery(&self.tree, parent, self.final, self.tree.nesting_reach == MAX_RECORD, False)

    cdef const uint8_t* step_malformed(self, const uint8_t* start) except NULL nogil:
        cdef Tree* tree = &self.tree
        cdef const uint8_t* problem_at = tree.problem_at
        cdef const char* problem = tree.problem
        cdef XmlRecovery recovery = self.recovery()
        cdef const uint8_t* end
        if problem_at == tree.end and not self.final:
            return start
        end = malformed_xml_end(&recovery, start)
        if recovery.saw_end and not self.final:
            return start
        if end == NULL and problem_at == tree.end:
            end = tree.end
        if end and end == tree.nested_at and tree.nesting_reach == DOUBTFUL_NESTING:
            tree.nesting_reach = DISTRUSTED_NESTING
        if end and problem_at >= end:
            problem = "invalid XML: the record is cut off"
        return self.add_damage(start, end, problem, problem_at)

    cdef const uint8_t* add_damage(
        self, const uint8_t* start, const uint8_t* end, const char* reason, const uint8_t* at
    ) except NULL nogil:
        """`end` is NULL if it cannot be told."""
        if end == NULL:
            self.refuse_damage(start, reason)
        self.add_malformed_at(start, trim_malformed(start, end, False) if end > start else end, reason, at)
        self.after_marker = False
        if end == self.tree.end:
            self.open_tail = True
            self.go_to_depth(0)
        return end

    cdef int check_ending(self) except -1 nogil:
        if self.depth:
            self.add_damage(self.tree.end, self.tree.end, XML_CUT_OFF, self.tree.end)
        elif self.skipped_any and not self.found_any and not self.open_tail:
            with gil:
                raise InputError(f"the XML has no element at the path {self.record!r}; check --record")
        return 0
