# Why a value cannot be stored. A reason never quotes the input: some jobs must keep none of it.

cdef enum:
    NO_VALUE = -1  # between the builders and the column only: store NULL, and it is no fault
    FAULT_INVALID = 1
    FAULT_RANGE
    FAULT_LENGTH
    FAULT_INEXACT
    FAULT_FRACTION
    FAULT_NOT_FINITE
    FAULT_SEPARATOR
    FAULT_TIME
    FAULT_TIME_FORMAT
    FAULT_NO_SUCH_TIME
    FAULT_AMBIGUOUS_DATE
    FAULT_EPOCH_UNIT
    FAULT_LABEL
    FAULT_HOST_BITS
    FAULT_DIMENSIONS
    FAULT_GUESS

cdef dict VALUE_REASONS = {
    FAULT_INVALID: "not a valid {type}",
    FAULT_RANGE: "out of range for {type}",
    FAULT_LENGTH: "too long for {type}",
    FAULT_INEXACT: "holds NUL or bytes that are not UTF-8, and cleaning them would change the key",
    FAULT_FRACTION: "not a whole number in plain digits, as {type} needs",
    FAULT_NOT_FINITE: "NaN and infinities are not stored as {type}",
    FAULT_SEPARATOR: "cannot tell the decimal mark from a thousands separator; give the decimal mark with --decimal",
    FAULT_TIME: "not a date or time in a known spelling; describe it with --time-format",
    FAULT_TIME_FORMAT: "does not match --time-format",
    FAULT_NO_SUCH_TIME: "no such date or time",
    FAULT_AMBIGUOUS_DATE: (
        "ambiguous date: the day or the month may come first; "
        "say which with --time-format, as in '%d/%m/%Y' or '%m/%d/%Y'"
    ),
    FAULT_EPOCH_UNIT: (
        "not an epoch between 2001 and 2100; give its unit with --time-format: %s, %3s (ms), %6s (us) or %9s (ns)"
    ),
    FAULT_LABEL: "not a label of {type}",
    FAULT_HOST_BITS: "has bits set to the right of its mask, which {type} does not allow",
    FAULT_DIMENSIONS: "only arrays of one dimension can be loaded into {type}",
    FAULT_GUESS: "the inferred type, {type}, would alter it",
}


cdef str fault_reason(const Column* column, int code):
    return VALUE_REASONS[code].format(type=(<object>column.keep).type.sql)
