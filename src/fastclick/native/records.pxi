# From bytes to rows. A tokenizer describes one record as a tree of nodes; paths, rows and the rest are made from
# that tree in one way for every format. records/parser.pxi says how to write a tokenizer.

include "records/names.pxi"
include "records/tree.pxi"
include "records/paths.pxi"
include "records/rest.pxi"
include "records/rows.pxi"
include "records/parser.pxi"
include "records/json_values.pxi"
include "records/json_recovery.pxi"
include "records/json_parser.pxi"
include "records/xml_text.pxi"
include "records/xml_elements.pxi"
include "records/xml_recovery.pxi"
include "records/xml_parser.pxi"
