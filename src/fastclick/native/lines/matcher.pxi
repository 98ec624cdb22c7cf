# Cuts one line into cells, following the steps of a formats.layout.Layout.
#
# Each step takes the shortest text that is followed by its literal. Where a value may hold that literal (a user
# name with spaces, a quote that the server did not escape), a later step fails, and the matcher goes back to let
# that value reach the literal's next occurrence. Ordinary lines never go back.

cdef enum StepTraits:
    STEP_QUOTED = 1
    STEP_MAYBE_QUOTED = 2
    STEP_SPACED = 4
    STEP_LIST = 8
    STEP_TO_LAST_QUOTE = 16
    STEP_TO_END = 32
    STEP_NUMBER = 64
    STEP_WORD = 128
    STEP_USER = 256
    STEP_PLUS_IS_SPACE = 512
    STEP_ENCODED_TWICE = 1024

cdef enum LineEscapes:
    ESCAPES_NONE
    ESCAPES_BACKSLASH
    ESCAPES_JSON
    ESCAPES_PERCENT
    ESCAPES_DOUBLED

cdef tuple LINE_ESCAPES = ("none", "backslash", "json", "percent", "doubled")
cdef bytes LINE_ESCAPE_BYTES = b'\0\\\\%"'  # with which the escapes of each kind begin

cdef enum:
    # Enough for an unquoted user agent, and keeps the time that a hopeless line takes linear.
    LINE_RETRIES = 64


cdef struct LineStep:
    const uint8_t* literal  # follows the value
    int literal_size
    int closing             # how much of the literal must be there even where the line ends
    int inner               # occurrences of the literal's first byte that belong to the value
    int traits
    uint32_t word, mask     # the literal as a number, for take_plain; a mask of 0 leaves the step to `take`
    const char* reason      # why a line that fails here is malformed


cdef struct LineState:
    const uint8_t* end      # of the line, without its terminator
    Scanner gaps
    Scanner quotes
    Value* cells
    uint8_t flags           # of every cell
    int count               # cells found; the rest are stale
    int failed_step         # of the attempt that got furthest
    const uint8_t* failed_at
    bint unclosed


cdef inline bint is_gap(uint8_t byte) noexcept nogil:
    return byte == c" " or byte == c"\t"


cdef inline const uint8_t* skip_gaps(const uint8_t* p, const uint8_t* end) noexcept nogil:
    while p < end and is_gap(p[0]):
        p += 1
    return p


cdef inline bint follows_backslash(const uint8_t* start, const uint8_t* p) noexcept nogil:
    """True after an odd number of them."""
    cdef const uint8_t* run = p
    while run > start and (run - 1)[0] == c"\\":
        run -= 1
    return (p - run) & 1


cdef inline bint has_shape(int traits, const uint8_t* p, const uint8_t* end) noexcept nogil:
    if traits & STEP_NUMBER:
        while p < end and (is_digit(p[0]) or c"-" <= p[0] <= c"."):
            p += 1
        return p == end
    if traits & STEP_USER:
        # A name that starts or ends with a lone dash is two fields: the line has more of them than the format.
        return end - p < 3 or not (p[0] == c"-" and p[1] == c" " or (end - 2)[0] == c" " and (end - 1)[0] == c"-")
    return first_of(p, end, c" ") == end


cdef inline bint has_plain_shape(int traits, const uint8_t* p, const uint8_t* end) noexcept nogil:
    """The same for padded text. A loop over a number's digits would mispredict its end."""
    if traits & STEP_NUMBER and end - p <= 8 and not mark_non_digits(p) & ((1U << (end - p)) - 1):
        return True
    return end - p == 1 and p[0] == c"-" or has_shape(traits, p, end)


@cython.final
cdef class LineMatcher:
    """A compiled layout. It never changes, so parsers share it."""

    cdef LineStep* steps
    cdef int count
    cdef int required, complete, known  # numbers of fields, as in Layout
    cdef LineStep lead
    cdef LineEscapes escapes
    cdef uint8_t gap                    # the byte that most often ends a bare value
    cdef bint runs, loose
    cdef int traits                     # of all steps together
    cdef FieldMap map
    cdef list literals
    cdef list reasons

    def __init__(self, layout):
        self.count = len(layout.fields)
        self.steps = <LineStep*>allocate(self.count, sizeof(LineStep))
        self.literals = [field.literal.encode() for field in layout.fields] + [layout.lead.encode()]
        self.reasons = [
            f"the line does not match the format: expected {layout.expectation(i)}".encode() for i in range(self.count)
        ]
        for i, field in enumerate(layout.fields):
            literal = self.literals[i]
            plain = len(literal) <= 3 and not field.inner and not field.traits & (STEP_TO_END | STEP_TO_LAST_QUOTE)
            self.steps[i] = LineStep(
                <bytes>literal, len(literal), field.closing, field.inner, field.traits,
                int.from_bytes(literal[:3], "little"), 256 ** len(literal) - 1 if plain else 0, <bytes>self.reasons[i],
            )
            self.traits |= self.steps[i].traits
        literal = self.literals[self.count]
        self.lead = LineStep(<bytes>literal, len(literal), len(literal), 0, 0, 0, 0, NULL)
        self.required, self.complete, self.known = layout.required, layout.complete, layout.known
        self.escapes = <LineEscapes><int>LINE_ESCAPES.index(layout.escapes)
        self.gap = layout.gap
        self.runs, self.loose = layout.runs, layout.loose
        self.map = FieldMap([field.meaning for field in layout.fields], layout.given_time)

    def __dealloc__(self):
        free(self.steps)

    def probe(self, list lines):
        """How well the layout suits some lines, as formats.lines._Fit has it."""
        cdef LineState line
        cdef Value time
        cdef const uint8_t* start
        cdef bytes text
        cdef Py_ssize_t matched = 0, explained = 0, reach = -1, step = -1
        line.flags = 0
        line.cells = <Value*>allocate(self.count, sizeof(Value))
        for text in lines:
            start = text
            line.end = start + len(text)
            self.start_block(&line, line.end, c"\n")
            if self.match(&line, start, &time):
                matched += 1
                explained += self.complete - self.required - 2 * max(self.complete - line.count, 0)
                reach = len(text) if reach < 0 else reach
            elif reach < 0:
                reach, step = line.failed_at - start, line.failed_step
        free(line.cells)
        return matched, explained, reach, step

    cdef void start_block(self, LineState* line, const uint8_t* end, uint8_t newline) noexcept nogil:
        """Both scanners stop at line ends, or a byte that never comes would cost a whole block for each line."""
        cdef uint8_t tab = c"\t" if self.runs and self.gap == c" " else self.gap
        scanner_start(&line.gaps, byte_set(self.gap, tab, newline, newline, OR_NOTHING), end)
        scanner_start(&line.quotes, byte_set(c'"', c'"', newline, newline, OR_NOTHING), end)

    cdef inline bint match(self, LineState* line, const uint8_t* start, Value* time) noexcept nogil:
        cdef int bad
        if not self.cut(line, start):
            return False
        time.kind = ABSENT
        bad = self.map.read_timestamp(line.cells, time) if self.map.time_count else -1
        if bad >= 0:
            line.failed_step, line.failed_at, line.unclosed = bad, line.cells[bad].data, False
        return bad < 0

    cdef inline bint cut(self, LineState* line, const uint8_t* p) noexcept nogil:
        cdef const uint8_t* resume = NULL
        cdef const uint8_t* following
        cdef int i = 0, retries = 0
        cdef bint ended = False
        line.failed_step, line.failed_at, line.unclosed = 0, p, False
        if self.runs:
            p = skip_gaps(p, line.end)
        if self.lead.literal_size:
            p = self.pass_literal(&self.lead, p, line.end, &ended)
            if p == NULL:
                return False
        while True:
            if likely(resume == NULL and line.flags & PADDED):
                i = self.take_plain(line, i, &p)
                if likely(p == NULL):
                    line.count = i
                    if likely(i >= self.complete):
                        return True
                    i -= 1
                    p = line.cells[i].data - line.cells[i].micros
            following = self.take(line, i, p, resume, &ended)
            resume = NULL
            if likely(following != NULL):
                i += 1
                p = following
                if likely(not ended and i < self.count):
                    continue
                if i >= (self.complete if retries else self.required):
                    line.count = i
                    return True
                note_failure(line, i, line.end, False)
            elif self.gives_way(i, p, line.end):
                while i < self.known:
                    line.cells[i] = Value(p, 0, ABSENT, 0, 0)
                    i += 1
                continue
            retries += 1
            i = self.last_stretchable(line, i)
            if i < 0 or retries > LINE_RETRIES:
                return False
            p = line.cells[i].data - (line.cells[i].micros != 0)
            resume = line.cells[i].data + line.cells[i].size + 1

    cdef inline bint gives_way(self, int i, const uint8_t* p, const uint8_t* end) noexcept nogil:
        """A bare value where an optional quoted one belongs is some other trailing field."""
        return (self.required <= i < self.known < self.count and self.steps[i].traits & STEP_QUOTED != 0
                and self.escapes != ESCAPES_NONE and p < end and p[0] != c'"')

    cdef int last_stretchable(self, const LineState* line, int before) noexcept nogil:
        cdef const Value* cell
        cdef int i
        for i in range(before - 1, -1, -1):
            cell = &line.cells[i]
            if cell.data + cell.size + 1 >= line.end:
                continue
            if cell.micros:
                if self.escapes == ESCAPES_NONE:
                    return i
            elif self.steps[i].traits & STEP_QUOTED:
                continue
            elif self.steps[i].traits & STEP_USER and self.steps[i].literal_size > 1:
                continue  # it would swallow a line that was cut off, up to the time of the next one
            elif self.steps[i].traits & STEP_SPACED:
                return i
            elif self.steps[i].traits & STEP_LIST and is_followed_by_peer(cell, line.end):
                return i
        return -1

    cdef inline int take_plain(self, LineState* line, int i, const uint8_t** at) noexcept nogil:
        """Does what `take` would for as long as values end at the first candidate, as nearly all do. Returns the
        next step, with its place in `at`, or NULL there once the line has ended. Reads a little past the line."""
        cdef const LineStep* step = &self.steps[i]
        cdef const LineStep* last = &self.steps[self.count - 1]
        cdef Value* cell = &line.cells[i]
        cdef const uint8_t* end = line.end
        cdef const uint8_t* p = at[0]
        cdef const uint8_t* start
        cdef const uint8_t* stop
        cdef const uint8_t* after
        cdef int flags = line.flags, gap = self.gap, traits
        cdef bint quoted
        while likely(step < last and step.mask):
            traits = step.traits
            quoted = traits & (STEP_QUOTED | STEP_MAYBE_QUOTED) != 0 and p[0] == c'"'
            start = p + quoted
            if quoted:
                stop = scan(&line.quotes, start)
                if unlikely(stop >= end or (stop - 1)[0] == c"\\"):
                    break
            elif unlikely(traits & STEP_QUOTED or <uint8_t>step.word == c'"'):
                break
            elif p[0] == c"-" and p[1] == <uint8_t>step.word and p + 2 < end and not traits & STEP_LIST:
                stop = p + 1  # the next step need not wait for a search
            else:
                stop = min(scan(&line.gaps, p), end) if <uint8_t>step.word == gap else first_of(p, end, step.word)
                if traits & STEP_LIST and unlikely(stop == p or (stop - 1)[0] == c"," or stop[1] == c":"):
                    break
            if traits & (STEP_NUMBER | STEP_WORD | STEP_USER) and unlikely(not has_plain_shape(traits, start, stop)):
                break
            cell.data, cell.size, cell.micros = start, stop - start, quoted
            cell.kind, cell.flags = STRING * (stop - start > (start[0] == c"-")), flags
            after = stop + quoted
            if after == end and not step.closing:
                at[0] = NULL
                return step + 1 - self.steps
            if unlikely(<uint32_t>load_word(after) & step.mask != step.word):
                break
            after += step.literal_size
            if unlikely(after[0] <= c" "):
                after = skip_gaps(after, end) if self.runs and (after - 1)[0] == c" " else after
            if unlikely(after >= end):
                break
            p = after
            step += 1
            cell += 1
        at[0] = p
        return step - self.steps

    cdef inline const uint8_t* take(
        self, LineState* line, int i, const uint8_t* p, const uint8_t* resume, bint* ended
    ) noexcept nogil:
        """Finds cell `i` at `p`, ending no sooner than `resume`. Returns where the next one starts, or NULL.

        A cell's `micros` says whether it was in quotes.
        """
        cdef const LineStep* step = &self.steps[i]
        cdef Value* cell = &line.cells[i]
        cdef const uint8_t* stop = NULL
        cdef const uint8_t* following
        cdef bint quoted = step.traits & (STEP_QUOTED | STEP_MAYBE_QUOTED) and p < line.end and p[0] == c'"'
        if quoted:
            following = self.end_quoted(line, step, p + 1, resume, &stop, ended)
        else:
            following = self.end_bare(line, step, p, resume, &stop, ended)
        if unlikely(following == NULL):
            note_failure(line, i, p, quoted and stop == line.end)
            return NULL
        p += quoted
        cell[0] = Value(p, stop - p, STRING, line.flags, quoted)
        if is_no_value(p, stop - p):
            cell.kind = ABSENT
        elif step.traits & STEP_QUOTED and not quoted or (
            step.traits & (STEP_NUMBER | STEP_WORD | STEP_USER) and not has_shape(step.traits, p, stop)
        ):
            note_failure(line, i, p, False)
            return NULL
        return following

    cdef inline const uint8_t* end_quoted(
        self, LineState* line, const LineStep* step, const uint8_t* start, const uint8_t* resume,
        const uint8_t** stop, bint* ended,
    ) noexcept nogil:
        cdef const uint8_t* p = start if resume == NULL else resume
        cdef const uint8_t* following
        if unlikely(step.traits & STEP_TO_LAST_QUOTE):
            p = max(p, after_last(p, line.end, c'"') - 1)
        while True:
            p = stop[0] = min(scan(&line.quotes, p), line.end)
            if p == line.end:
                return NULL
            p += 1
            if self.escapes == ESCAPES_DOUBLED and p < line.end and p[0] == c'"':
                p += 1
            elif not ((p - 2)[0] == c"\\" and self.has_backslashes() and follows_backslash(start, p - 1)):
                following = self.pass_literal(step, p, line.end, ended)
                if following != NULL or self.escapes != ESCAPES_NONE:
                    return following

    cdef inline const uint8_t* end_bare(
        self, LineState* line, const LineStep* step, const uint8_t* start, const uint8_t* resume,
        const uint8_t** stop, bint* ended,
    ) noexcept nogil:
        cdef const uint8_t* p = start if resume == NULL else resume
        cdef const uint8_t* end = line.end
        cdef const uint8_t* following
        cdef uint8_t first = step.literal[0]
        cdef int inner = step.inner
        if unlikely(step.traits & STEP_TO_END):
            p = end
        while True:
            p = stop[0] = min(scan(&line.gaps, p), end) if first == self.gap else first_of(p, end, first)
            if p == end:
                ended[0] = True
                if step.closing:
                    return NULL
                return end
            if unlikely(inner):
                inner -= p > start and (p - 1)[0] != first
            elif not (step.traits & STEP_LIST and continues_list(start, p, end)
                      or first == c'"' and self.has_backslashes() and follows_backslash(start, p)):
                following = self.pass_literal(step, p, end, ended)
                if following != NULL or first == c" " and not step.traits & (STEP_SPACED | STEP_LIST):
                    return following
                if self.runs and is_gap(first):
                    p = skip_gaps(p, end) - 1
            p += 1

    cdef inline bint has_backslashes(self) noexcept nogil:
        return self.escapes == ESCAPES_BACKSLASH or self.escapes == ESCAPES_JSON

    cdef inline const uint8_t* pass_literal(
        self, const LineStep* step, const uint8_t* p, const uint8_t* end, bint* ended
    ) noexcept nogil:
        """Returns the end of the step's literal if it is at `p`, or if the line ends past its closing part."""
        cdef int i
        ended[0] = False
        if likely(step.literal_size == 1 and end - p > 1 and p[0] == step.literal[0] and p[1] > c" "):
            return p + 1
        for i in range(step.literal_size):
            if p == end:
                ended[0] = True
                return end if i >= step.closing else NULL
            if self.runs and step.literal[i] == c" " and is_gap(p[0]):
                p = skip_gaps(p, end)
            elif p[0] == step.literal[i] or self.loose and i:
                p += 1
            else:
                return NULL
        ended[0] = p == end and (self.runs or step.closing == step.literal_size)
        return p


cdef inline bint continues_list(const uint8_t* start, const uint8_t* p, const uint8_t* end) noexcept nogil:
    """Whether the space at `p` is part of the `, ` or ` : ` that join the items of a list."""
    if p[0] != c" " or p == start:
        return False
    return (p - 1)[0] == c"," or p - start > 2 and (p - 1)[0] == c":" and (p - 2)[0] == c" " or (
        end - p > 3 and p[1] == c":" and p[2] == c" "
    )


cdef bint is_followed_by_peer(const Value* cell, const uint8_t* end) noexcept nogil:
    """Whether the cell is a list of forwarded addresses, with one more after a space."""
    cdef const uint8_t* peer = cell.data + cell.size + 1
    return memchr(cell.data, c",", cell.size) != NULL and is_address(peer, first_of(peer, end, c" ") - peer)


cdef void note_failure(LineState* line, int step, const uint8_t* at, bint unclosed) noexcept nogil:
    if step > line.failed_step or step == 0:
        line.failed_step, line.failed_at, line.unclosed = step, at, unclosed
