# Fills a record's slots from the cells of an access log: the standard fields, and the other cells by name.

cdef enum:
    LOG_TIMESTAMP, LOG_CLIENT, LOG_CLIENT_IP, LOG_REMOTE_USER, LOG_HOST, LOG_METHOD, LOG_PATH, LOG_QUERY
    LOG_PROTOCOL, LOG_STATUS, LOG_BYTES, LOG_REFERER, LOG_USER_AGENT, LOG_DURATION, LOG_URI
    LOG_REQUEST, LOG_SCHEME, LOG_SERVER_PORT, LOG_CLIENT_PORT
    LOG_FIELDS
    UNDECLARED = -1

STANDARD_FIELDS = (
    "timestamp", "client", "client_ip", "remote_user", "host", "method", "path", "query",
    "protocol", "status", "bytes", "referer", "user_agent", "duration_ms", "uri",
)
# What is left over when a cell is split into standard fields.
cdef tuple LEFTOVER_FIELDS = ("request", "scheme", "server_port", "client_port")

cdef uint8_t[SLACK + 1] ZERO_SIZE
ZERO_SIZE[0] = c"0"


@cython.final
cdef class LogFields:
    """A field map, bound to the slots of one parser. The parser is passed in, as holding it would make a cycle."""

    cdef FieldMap map
    cdef dict declared
    cdef Node* standard  # the first standard slot; slots may move between records
    cdef int32_t* own    # per cell, the slot of its own name; 0 if it has no name, UNDECLARED until it has a value
    cdef bint wants_uri, wants_address, address_replaces_client

    def __init__(self, RecordParser parser, FieldMap map, dict declared):
        """`declared` holds the parser's slots by name, for all its field maps. The standard ones come first."""
        self.map, self.declared = map, declared
        self.wants_uri = parser.wants("uri")
        self.wants_address = parser.wants("client_ip")
        self.address_replaces_client = self.wants_address and not parser.wants("client")
        unlisted = ("client_ip", "uri", *LEFTOVER_FIELDS, *(("path", "query") if self.wants_uri else ()))
        for name in () if declared else STANDARD_FIELDS + LEFTOVER_FIELDS:
            declared[field_key(name)] = parser.declare(name, name not in unlisted)
        self.own = <int32_t*>allocate(map.count, sizeof(int32_t))
        for i, name in enumerate(map.names):
            self.own[i] = declared.get(field_key(name), UNDECLARED) if name else 0

    def __dealloc__(self):
        free(self.own)

    cdef int declare_own(self, RecordParser parser, int cell) except -1 with gil:
        """Most lines have no ident and no trailing fields, and should not pay for their slots."""
        key = field_key(self.map.names[cell])
        if key not in self.declared:
            self.declared[key] = parser.declare(self.map.names[cell])
        self.own[cell] = self.declared[key]
        self.standard = parser.tree.nodes + 1
        return 0

    cdef inline Value* slot(self, int field) noexcept nogil:
        return &self.standard[field].value

    cdef inline int fill(self, RecordParser parser, const Value* cells, int count, const Value* time) except -1 nogil:
        cdef const CellMeaning* meanings = self.map.meanings
        cdef Duration total = Duration(0, 0)
        cdef const int32_t* own = self.own
        cdef CellRole role
        cdef int i, parts = 0
        cdef bint summable = True
        self.standard = parser.tree.nodes + 1
        self.slot(LOG_TIMESTAMP)[0] = time[0]
        for i in range(count):
            if own[i] == UNDECLARED and unlikely(cells[i].kind != ABSENT):
                self.declare_own(parser, i)
            if own[i] > 0:
                self.standard[own[i] - 1].value = cells[i]
            role = meanings[i].role
            if role <= ROLE_TIME:
                continue
            if cells[i].kind == ABSENT:
                if role == ROLE_SIZE and cells[i].size:
                    self.slot(LOG_BYTES)[0] = Value(&ZERO_SIZE[0], 1, STRING, CLEAN | PADDED, 0)
            elif role == ROLE_DURATION_PART:
                parts += 1
                summable = summable and add_duration_part(&total, &meanings[i], &cells[i])
            elif role != ROLE_SIZE:
                self.interpret(parser, &meanings[i], &cells[i])
        if parts and summable:
            self.set_duration(parser, total)
        if self.wants_address and self.slot(LOG_CLIENT).kind != ABSENT:
            self.set_address(parser)
        if self.wants_uri and self.slot(LOG_PATH).kind != ABSENT:
            self.complete_uri(parser)
        for i in range(LOG_REQUEST, LOG_FIELDS):
            parser.list_slot(1 + i, self.slot(i).kind != ABSENT)
        return 0

    cdef inline int interpret(self, RecordParser parser, const CellMeaning* meaning, const Value* cell) except -1 nogil:
        cdef const uint8_t* end = cell.data + cell.size
        if meaning.role == ROLE_REQUEST or meaning.role == ROLE_PROXY_REQUEST:
            self.split_request(cell, meaning.role == ROLE_PROXY_REQUEST)
        elif meaning.role == ROLE_CLIENT:
            self.slot(LOG_CLIENT)[0] = cell[0]
        elif meaning.role == ROLE_CLIENT_AND_PORT:
            self.split_port(cell, cell.data, end, LOG_CLIENT, LOG_CLIENT_PORT)
        elif meaning.role == ROLE_HOST_AND_PORT:
            self.split_port(cell, cell.data, end, LOG_HOST, LOG_SERVER_PORT)
        elif meaning.role == ROLE_URI:
            self.split_uri(cell, cell.data, end)
        elif meaning.role == ROLE_URL:
            self.split_url(cell, cell.data, end)
        elif meaning.role == ROLE_QUERY:
            set_part(self.slot(LOG_QUERY), cell, cell.data + (cell.data[0] == c"?"), end)
        elif meaning.role == ROLE_DURATION:
            self.convert_duration(parser, meaning, cell)
        elif meaning.role == ROLE_END_TIME:
            self.subtract_times(parser, meaning, cell)
        return 0

    cdef inline void split_request(self, const Value* cell, bint proxied) noexcept nogil:
        """The method comes from the front and the protocol from the back, so the target may hold spaces."""
        cdef const uint8_t* end = cell.data + cell.size
        cdef const uint8_t* p = cell.data + 3 if cell.size > 4 and memcmp(cell.data, b"GET ", 4) == 0 else cell.data
        while p < end and (is_capital(p[0] & ~32) or p > cell.data and (p[0] == c"-" or p[0] == c"_")):
            p += 1
        if p == cell.data or end - p < 2 or p[0] != c" ":
            self.keep_junk(cell)
            return
        cdef const uint8_t* target = p + 1
        cdef bint usual = end - target > 9 and memcmp(end - 9, b" HTTP/", 6) == 0 and (end - 2)[0] == c"."
        cdef const uint8_t* protocol = end - 8 if usual else after_last(target, end, c" ")
        cdef const uint8_t* stop = end
        if usual or protocol > target + 1 and is_protocol(protocol, end):
            stop = protocol - 1
            set_part(self.slot(LOG_PROTOCOL), cell, protocol, end)
        elif target[0] != c"/" and not (is_capital((p - 1)[0]) and after_scheme(target, end) != NULL):
            self.keep_junk(cell)
            return
        set_part(self.slot(LOG_METHOD), cell, cell.data, p)
        if proxied:
            self.split_url(cell, target, stop)
        else:
            self.split_uri(cell, target, stop)

    cdef void keep_junk(self, const Value* cell) noexcept nogil:
        """A TCP listener's `- - - ` says nothing, and is not kept."""
        cdef int i
        for i in range(cell.size):
            if cell.data[i] != c"-" and cell.data[i] != c" ":
                self.slot(LOG_REQUEST)[0] = cell[0]
                return

    cdef inline void split_uri(self, const Value* cell, const uint8_t* start, const uint8_t* end) noexcept nogil:
        cdef const uint8_t* mark = first_of(start, end, c"?")
        set_part(self.slot(LOG_URI), cell, start, end)
        set_part(self.slot(LOG_PATH), cell, start, mark)
        if mark < end:
            set_part(self.slot(LOG_QUERY), cell, mark + 1, end)

    cdef void split_url(self, const Value* cell, const uint8_t* start, const uint8_t* end) noexcept nogil:
        """Proxies log `scheme://host:port/path`, or `host:port` for a tunnel, which is also its path."""
        cdef const uint8_t* host = after_scheme(start, end)
        cdef const uint8_t* path
        if host == NULL:
            host = start
        else:
            set_part(self.slot(LOG_SCHEME), cell, start, host - 3)
        path = first_of(host, first_of(host, end, c"/"), c"?")
        if host > start or path < end or port_colon(start, end) < end:
            self.split_port(cell, host, path, LOG_HOST, LOG_SERVER_PORT)
        if path < end or host == start:
            self.split_uri(cell, path if path < end else start, end)

    cdef inline void split_port(
        self, const Value* cell, const uint8_t* start, const uint8_t* end, int name, int port
    ) noexcept nogil:
        """Splits at the last colon, since load balancers write IPv6 addresses without brackets."""
        cdef const uint8_t* colon = port_colon(start, end)
        if colon < end:
            set_part(self.slot(port), cell, colon + 1, end)
        if colon - start > 2 and start[0] == c"[" and (colon - 1)[0] == c"]":
            set_part(self.slot(name), cell, start + 1, colon - 1)
        elif colon > start:
            set_part(self.slot(name), cell, start, colon)

    cdef inline int set_address(self, RecordParser parser) except -1 nogil:
        cdef const Value* client = self.slot(LOG_CLIENT)
        cdef Value* address = self.slot(LOG_CLIENT_IP)
        cdef uint8_t octets[4]
        if client.flags & PADDED and quick_ipv4(client.data, client.size, octets):
            address.data, address.size = client.data, client.size
            address.kind, address.flags = STRING, client.flags | IPV4
        elif is_address(client.data, client.size):
            set_part(address, client, client.data, client.data + client.size)
        else:
            find_address(client, address)
        if self.address_replaces_client:
            parser.list_slot(1 + LOG_CLIENT, address.kind == ABSENT or address.size != client.size)
        return 0

    cdef inline int complete_uri(self, RecordParser parser) except -1 nogil:
        """Joins a path and a query that were logged apart."""
        cdef const Value* path = self.slot(LOG_PATH)
        cdef const Value* query = self.slot(LOG_QUERY)
        cdef Value* uri = self.slot(LOG_URI)
        if query.kind == ABSENT:
            uri[0] = path[0]
        elif query.data != path.data + path.size + 1 or uri.kind == ABSENT or uri.size == path.size:
            text = parser.scratch(path.size + 1 + query.size)
            memcpy(text, path.data, path.size)
            text[path.size] = c"?"
            memcpy(text + path.size + 1, query.data, query.size)
            uri[0] = Value(text, path.size + 1 + query.size, STRING, PADDED | path.flags & query.flags & CLEAN, 0)
        return 0

    cdef inline int convert_duration(
        self, RecordParser parser, const CellMeaning* meaning, const Value* cell
    ) except -1 nogil:
        """What is no duration stays as written, for the column to refuse."""
        cdef const uint8_t* end = cell.data + cell.size
        cdef Duration duration
        cdef bint whole
        self.slot(LOG_DURATION)[0] = cell[0]
        if meaning.whole_power == 0 and cell.data[0] != c"0" and after_digits(cell.data, end) == end:
            self.slot(LOG_DURATION).kind = NUMBER
            return 0
        if duration_number(cell.data, end, &duration) == end:
            whole = duration.power == 0 and duration.digits >= meaning.whole_from
            duration.power += meaning.whole_power if whole else meaning.power
            self.set_duration(parser, duration)
        elif duration_with_units(cell.data, end, &duration):
            self.set_duration(parser, duration)
        elif cell.size == 2 and cell.data[0] == c"-" and cell.data[1] == c"1":
            self.slot(LOG_DURATION).kind = ABSENT
        return 0

    cdef int subtract_times(self, RecordParser parser, const CellMeaning* meaning, const Value* cell) except -1 nogil:
        cdef const Value* start = self.slot(LOG_TIMESTAMP)
        cdef Value end
        if not whole_time(meaning, &self.map.given, cell, &end):
            return 0
        if start.kind == ABSENT:
            self.slot(LOG_TIMESTAMP)[0] = end
        elif start.kind == INSTANT and end.micros >= start.micros:
            self.set_duration(parser, Duration(end.micros - start.micros, -3))
        return 0

    cdef inline int set_duration(self, RecordParser parser, Duration duration) except -1 nogil:
        cdef uint8_t* text = parser.scratch(DURATION_TEXT)
        cdef int size = duration_text(text, duration)
        if size:
            self.slot(LOG_DURATION)[0] = Value(text, size, NUMBER, CLEAN | PADDED, 0)
        return 0

    cdef inline int fill_named(self, RecordParser parser, Value* cells) except -1 nogil:
        """For JSON and CSV, where any cell may be missing or empty. A time in none of the usual spellings is left
        to its column, which knows --time-format."""
        cdef Value time = Value(NULL, 0, ABSENT, 0, 0)
        cdef int i
        for i in range(self.map.count):
            if cells[i].kind == ABSENT:
                cells[i].size = 0
            elif is_no_value(cells[i].data, cells[i].size):
                cells[i].kind = ABSENT
        if self.map.time_count and cells[self.map.time_cells[0]].kind != ABSENT:
            if self.map.read_timestamp(cells, &time) >= 0:
                time = cells[self.map.time_cells[0]]
        return self.fill(parser, cells, self.map.count, &time)


cdef inline bint add_duration_part(Duration* total, const CellMeaning* meaning, const Value* cell) noexcept nogil:
    """False for the -1 of a step that never finished."""
    cdef Duration part
    if duration_number(cell.data, cell.data + cell.size, &part) != cell.data + cell.size:
        return False
    part.power += meaning.power
    return duration_add(total, part)
