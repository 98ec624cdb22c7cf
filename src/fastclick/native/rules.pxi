# The functions of job rules that must stay fast when every value is distinct, and a cache for those that need not.

include "rules/texts.pxi"
include "rules/memo.pxi"
include "rules/urls.pxi"
include "rules/ad_events.pxi"
