# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""The native core: one compiled unit, so that C inlines across its parts. It does no I/O and parses without the GIL."""

include "native/base.pxi"
include "native/simd.pxi"
include "native/values.pxi"
include "native/records.pxi"
include "native/lines.pxi"
include "native/rules.pxi"
include "native/mapping.pxi"
