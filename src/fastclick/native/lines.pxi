# Access logs and CSV. A tokenizer cuts a record into cells; a field map turns the cells of any access log, also
# of a JSON or CSV one, into the same standard fields.

include "lines/durations.pxi"
include "lines/meanings.pxi"
include "lines/parts.pxi"
include "lines/fields.pxi"
include "lines/matcher.pxi"
include "lines/escapes.pxi"
include "lines/line_parser.pxi"
include "lines/json_log.pxi"
include "lines/stops.pxi"
include "lines/csv.pxi"
