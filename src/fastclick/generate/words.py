"""The user agents and pages of the synthetic logs."""

_WEBKIT = "AppleWebKit/537.36 (KHTML, like Gecko) Chrome/{major}.0.{build}.{patch}"
_APPLE = "AppleWebKit/605.1.15 (KHTML, like Gecko)"
_BROWSERS = [
    f"(Windows NT 10.0; Win64; x64) {_WEBKIT} Safari/537.36",
    f"(iPhone; CPU iPhone OS 17_{{minor}} like Mac OS X) {_APPLE} Mobile/15E{{build}} Safari/604.1",
    f"(Linux; Android 14; SM-S9{{minor}}1B) {_WEBKIT} Mobile Safari/537.36",
    f"(Macintosh; Intel Mac OS X 10_15_7) {_APPLE} Version/17.{{minor}}.{{build}} Safari/605.1.15",
    "(X11; Linux x86_64; rv:{major}.0) Gecko/20100101 Firefox/{major}.0.{build}",
    f"(Windows NT 10.0; Win64; x64) {_WEBKIT} Safari/537.36 Edg/{{major}}.0.{{patch}}",
]
_BOTS = [
    "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)",
    "Mozilla/5.0 (compatible; bingbot/2.0; +http://www.bing.com/bingbot.htm)",
    "Mozilla/5.0 AppleWebKit/537.36 (KHTML, like Gecko; compatible; GPTBot/1.2; +https://openai.com/gptbot)",
    "Mozilla/5.0 (compatible; AhrefsBot/7.0; +http://ahrefs.com/robot/)",
    "Mozilla/5.0 (compatible; YandexBot/3.0; +http://yandex.com/bots)",
    "facebookexternalhit/1.1 (+http://www.facebook.com/externalhit_uatext.php)",
    "Mozilla/5.0 (compatible; SemrushBot/7~bl; +http://www.semrush.com/bot.html)",
    "Mozilla/5.0 (compatible; Baiduspider/2.0; +http://www.baidu.com/search/spider.html)",
    "DuckDuckBot/1.1; (+http://duckduckgo.com/duckduckbot.html)",
    "Twitterbot/1.0",
    "curl/8.5.0",
    "python-requests/2.31.0",
]
_SECTIONS = ["p", "offers", "blog", "category/home", "category/outdoor", "reviews", "static/img"]
_NOUNS = ["lamp", "boots", "espresso-maker", "tent", "headphones", "café-table", "vpn", "desk", "kettle", "bike", "mat"]
_ADJECTIVES = ["best", "compact", "wireless", "red", "pro", "lightweight", "new", "classic", "eco", "xl", "slim", "top"]


def agents(count: int) -> list[str]:
    """Distinct user agents. Every fourth is a bot, while the bots last."""
    return [_BOTS[n // 4] if n % 4 == 3 and n // 4 < len(_BOTS) else _browser(n) for n in range(count)]


def _browser(n: int) -> str:
    versions = {"major": 124 - n % 17, "minor": n % 7, "build": 5000 + n, "patch": n * 37 % 211}
    return "Mozilla/5.0 " + _BROWSERS[n % len(_BROWSERS)].format(**versions)


def pages(count: int) -> list[str]:
    """Distinct paths. Some hold a letter outside ASCII."""
    return [
        f"/{_SECTIONS[n % len(_SECTIONS)]}/{_ADJECTIVES[n % len(_ADJECTIVES)]}-{_NOUNS[n % len(_NOUNS)]}-{n}"
        for n in range(count)
    ]
