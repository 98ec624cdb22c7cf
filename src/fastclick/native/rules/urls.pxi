# URLs: cleaning them for use in keys, and reading their parameters.

cdef enum:
    CLEAN_URL_BYTES = 2048

# From mpchadwick/tracking-query-params-registry (public domain), less the names that sites also use for their own
# ends (si, campid, customid, toolid). Every name that starts with utm_ counts too. A change here changes stored keys.
cdef list TRACKING_NAMES = sorted(b"""
    fbclid gclid gclsrc gPromoCode gQT dclid gbraid wbraid gad_source srsltid twclid yclid _ga _gl mc_cid mc_eid
    _bta_tid _bta_c trk_contact trk_msg trk_module trk_sid gdfms gdftrk gdffi _ke _kx redirect_log_mongo_id
    redirect_mongo_id sb_referer_host mkwid pcrid ef_id s_kwcid msclkid dm_i epik pk_campaign pk_kwd pk_keyword
    piwik_campaign piwik_kwd piwik_keyword mtm_campaign mtm_keyword mtm_source mtm_medium mtm_content mtm_cid mtm_group
    mtm_placement matomo_campaign matomo_keyword matomo_source matomo_medium matomo_content matomo_cid matomo_group
    matomo_placement hsa_cam hsa_grp hsa_mt hsa_src hsa_ad hsa_acc hsa_net hsa_kw hsa_tgt hsa_ver _branch_match_id
    mkevt mkcid mkrid igshid sms_source sms_click sms_uph ttclid ndclid ScCid rtid irclickid vmcid tw_source
    tw_campaign tw_term tw_content tw_adid
""".split())
cdef const char* tracking_names[128]
cdef int tracking_count = len(TRACKING_NAMES)


cdef void point_to_tracking_names():
    cdef int position
    for position, name in enumerate(TRACKING_NAMES):
        tracking_names[position] = name


point_to_tracking_names()


cdef bint is_tracking(Stretch name) noexcept nogil:
    cdef int low = 0, high = tracking_count, middle, order
    cdef size_t size = name.end - name.start, length
    while low < high:
        middle = (low + high) // 2
        length = strlen(tracking_names[middle])
        order = memcmp(name.start, tracking_names[middle], min(size, length)) or (size > length) - (size < length)
        if order == 0:
            return True
        if order < 0:
            high = middle
        else:
            low = middle + 1
    return stretch_starts(name, b"utm_")


cdef inline Stretch cut_path(Stretch* url) noexcept nogil:
    """Takes off all before the query, and drops the fragment."""
    url.end = stretch_find(url[0], c"#")
    return stretch_cut(url, c"?")


cdef inline Stretch without_host(Stretch path) noexcept nogil:
    """A target that starts with // is a path, as it is to a server."""
    cdef const uint8_t* at = path.start
    cdef const uint8_t* root = b"/"
    while at < path.end and (c"a" <= at[0] | 0x20 <= c"z" or (at > path.start and is_digit(at[0]))):
        at += 1
    if at == path.start or not stretch_starts(Stretch(at, path.end), b"://"):
        return path
    at = stretch_find(Stretch(at + 3, path.end), c"/")
    return Stretch(at, path.end) if at < path.end else Stretch(root, root + 1)


cdef void write_clean_url(TextBuilder out, Stretch url) noexcept nogil:
    cdef Py_ssize_t limit = out.heap.size + CLEAN_URL_BYTES
    cdef const uint8_t* separator = b"?"
    cdef Stretch parameter
    out.write(without_host(cut_path(&url)))
    while url.start < url.end and out.heap.size <= limit:
        parameter = stretch_cut(&url, c"&")
        if parameter.start < parameter.end and not is_tracking(Stretch(parameter.start, stretch_find(parameter, c"="))):
            out.write(Stretch(separator, separator + 1))
            out.write(parameter)
            separator = b"&"
    if out.heap.size > limit:
        while out.heap.data[limit] & 0xC0 == 0x80:
            limit -= 1
        out.heap.size = limit


def clean_urls(array):
    """Each URL without its host, fragment and tracking parameters, cut to 2,048 bytes between two characters."""
    cdef ArrowViews urls = view_texts(array)
    cdef TextBuilder cleaned = TextBuilder(urls.views.heap_end - urls.views.heap)
    cdef Py_ssize_t row
    with nogil:
        for row in range(urls.rows):
            if not cell_is_null(urls.views, row):
                write_clean_url(cleaned, stretch_at(urls.views, row))
            cleaned.close(not cell_is_null(urls.views, row))
    return cleaned.finish(pa.utf8())


cdef Stretch write_decoded(TextBuilder out, Stretch text) noexcept nogil:
    """Undoes a query's escapes; a stray % stays. What it returns lasts until the next write."""
    cdef uint8_t* start
    cdef uint8_t* end
    cdef const uint8_t* at = text.start
    if not reserve(&out.heap, text.end - at):
        out.failed = True
        return Stretch(at, at)
    start = end = out.heap.data + out.heap.size
    while at < text.end:
        if at[0] == c"%" and text.end - at > 2 and hex_digit(at[1]) >= 0 and hex_digit(at[2]) >= 0:
            end[0] = hex_digit(at[1]) << 4 | hex_digit(at[2])
            at += 2
        else:
            end[0] = c" " if at[0] == c"+" else at[0]
        at += 1
        end += 1
    out.heap.size += end - start
    return Stretch(start, end)


cdef bint write_parameter(TextBuilder out, Stretch url, const char* wanted) noexcept nogil:
    """A text with no ? is taken for a bare query, as the field `query` is."""
    cdef Py_ssize_t before = out.heap.size
    cdef Stretch path = cut_path(&url), parameter
    cdef bint found
    if path.end == url.end:
        url = path
    while url.start < url.end:
        parameter = stretch_cut(&url, c"&")
        found = stretch_is(write_decoded(out, stretch_cut(&parameter, c"=")), wanted)
        out.heap.size = before
        if found:
            write_decoded(out, parameter)
            return True
    return False


def url_parameter(array, str name):
    """The decoded value of each URL's first parameter of that name. It may be invalid UTF-8, and must be scrubbed."""
    cdef ArrowViews urls = view_texts(array)
    cdef TextBuilder values = TextBuilder()
    cdef bytes encoded = name.encode()
    cdef const char* wanted = encoded
    cdef Py_ssize_t row
    with nogil:
        for row in range(urls.rows):
            values.close(
                not cell_is_null(urls.views, row) and write_parameter(values, stretch_at(urls.views, row), wanted)
            )
    return values.finish(pa.utf8())
