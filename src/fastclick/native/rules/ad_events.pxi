# The impressions and clicks that a request to OpenX or Revive Adserver stands for.

cdef struct AdRequest:
    Stretch banners  # ids joined by |, still escaped
    Stretch zones
    bint uncounted


cdef inline bint is_destination(Stretch parameter) noexcept nogil:
    """It runs to the end of the query, and may hold parameters of its own."""
    return (
        stretch_starts(parameter, b"dest=") or stretch_starts(parameter, b"oadest=")
        or stretch_starts(parameter, b"maxdest=")
    )


cdef void note_ad_parameter(AdRequest* request, Stretch parameter) noexcept nogil:
    cdef Stretch name = stretch_cut(&parameter, c"=")
    if stretch_is(name, b"bannerid"):
        request.banners = parameter
    elif stretch_is(name, b"zoneid"):
        request.zones = parameter
    # A visitor with no cookie is sent back to the same script with ct=1 added, and so leaves two lines. The first
    # is the one to count, since every click has it.
    elif stretch_is(name, b"log") and stretch_is(parameter, b"no"):
        request.uncounted = True
    elif stretch_is(name, b"ct") and stretch_is(parameter, b"1"):
        request.uncounted = True


cdef void read_packed_parameters(AdRequest* request, Stretch packed) noexcept nogil:
    """oaparams starts with its delimiter's length and the delimiter, as in 2__, or else with a one-byte delimiter."""
    cdef Py_ssize_t size = 1
    cdef const uint8_t* delimiter
    cdef const uint8_t* end
    if packed.start < packed.end and is_digit(packed.start[0]):
        size = packed.start[0] - c"0"
        packed.start += 1
    delimiter = end = packed.start
    while size and packed.end - end > size and not is_destination(Stretch(end + size, packed.end)):
        packed.start = end = end + size
        while end < packed.end and (packed.end - end < size or memcmp(end, delimiter, size)):
            end += 1
        note_ad_parameter(request, Stretch(packed.start, end))


@cython.final
@cython.internal
cdef class AdEvents:
    cdef TextBuilder banners, zones, packed, ids
    cdef Buffer clicks  # a byte for each event

    def __cinit__(self):
        self.banners, self.zones, self.packed, self.ids = TextBuilder(), TextBuilder(), TextBuilder(), TextBuilder()

    def __dealloc__(self):
        release(&self.clicks)

    cdef AdRequest read_query(self, Stretch query) noexcept nogil:
        cdef AdRequest request = AdRequest(Stretch(query.start, query.start), Stretch(query.start, query.start), False)
        cdef Stretch parameter
        while query.start < query.end:
            if stretch_starts(query, b"amp;"):
                query.start += 4
            if is_destination(query):
                break
            if stretch_starts(query, b"oaparams="):
                self.packed.heap.size = 0
                query.start += 9
                parameter = Stretch(query.start, stretch_find(query, c"&"))
                read_packed_parameters(&request, write_decoded(self.packed, parameter))
                break
            note_ad_parameter(&request, stretch_cut(&query, c"&"))
        return request

    cdef void add(self, Stretch url) noexcept nogil:
        cdef Stretch script = cut_path(&url), banners, zones, banner, zone
        cdef const uint8_t* name = script.end
        while name > script.start and (name - 1)[0] != c"/":
            name -= 1
        script.start = name
        cdef uint8_t click = stretch_is(script, b"ck.php") or stretch_is(script, b"cl.php")
        if not click and not stretch_is(script, b"lg.php"):
            return
        cdef AdRequest request = self.read_query(url)
        self.ids.heap.size = 0
        # Room for both lists at once, so that writing the second does not move the first.
        self.ids.failed |= not reserve(&self.ids.heap, url.end - url.start + 1)
        banners, zones = write_decoded(self.ids, request.banners), write_decoded(self.ids, request.zones)
        while banners.start < banners.end and not request.uncounted and not self.ids.failed:
            banner, zone = stretch_cut(&banners, c"|"), stretch_cut(&zones, c"|")
            if banner.start < banner.end:
                self.banners.write(banner)
                self.banners.close(True)
                self.zones.write(zone)
                self.zones.close(zone.start < zone.end)
                self.ids.failed |= not put(&self.clicks, &click, 1)

    cdef object finish(self):
        if self.ids.failed or self.packed.failed:
            raise MemoryError
        clicks = np.frombuffer((<const char*>self.clicks.data)[:self.clicks.size], np.uint8).astype(np.int32)
        fields = [self.banners.finish(pa.utf8()), self.zones.finish(pa.utf8()), pa.array(1 - clicks), pa.array(clicks)]
        return pa.StructArray.from_arrays(fields, ["banner_id", "zone_id", "impressions", "clicks"])


def ad_events(array):
    """For each request's URL, a list of its events: banner_id and zone_id as unscrubbed text, impressions, clicks."""
    cdef ArrowViews urls = view_texts(array)
    cdef AdEvents events = AdEvents()
    offsets = np.zeros(urls.rows + 1, np.int32)
    cdef int32_t[::1] ends = offsets
    cdef Py_ssize_t row
    with nogil:
        for row in range(urls.rows):
            if not cell_is_null(urls.views, row):
                events.add(stretch_at(urls.views, row))
            ends[row + 1] = events.clicks.size
    return pa.ListArray.from_arrays(offsets, events.finish())
