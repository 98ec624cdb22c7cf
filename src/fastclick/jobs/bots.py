"""Names the bot that a user agent declares, from the `crawler-user-agents` data.

The names end up in keys, so the data's version is pinned and the tests freeze them.
"""

import functools
import re
from typing import NamedTuple

import ahocorasick
import crawleruseragents

# Patterns that are more than a plain substring: their name, and substrings of which every match holds one.
_EXPRESSIONS = {
    "(sistrix|SISTRIX) [cC]rawler": ("SISTRIX Crawler", "rawler"),
    "Ahrefs(Bot|SiteAudit)": ("AhrefsBot", "Ahrefs"),
    "AdsBot-Google([^-]|$)": ("AdsBot-Google", "AdsBot-Google"),
    "Automaton|Newsify Feed Fetcher": ("Newsify", "Automaton", "Newsify"),
    "Bark[rR]owler": ("Barkrowler", "Bark"),
    "Chirp|gotosocial": ("GoToSocial", "Chirp", "gotosocial"),
    "Livelap[bB]ot": ("LivelapBot", "Livelap"),
    "Netumo|netumo": ("Netumo", "etumo"),
    "S[eE][mM]rushBot": ("SemrushBot", "rushBot"),
    "[Cc]urebot": ("Curebot", "urebot"),
    "[aA]cunetix": ("Acunetix", "cunetix"),
    "[cC]laude[bB]ot": ("ClaudeBot", "laude"),
    "[cC]ludo": ("Cludo", "ludo"),
    "[dD]ir[Bb]uster": ("DirBuster", "uster"),
    "[mM]echanize": ("Mechanize", "echanize"),
    "[pP]ingdom": ("Pingdom", "ingdom"),
    "[wW]get": ("Wget", "wget", "Wget"),
    r"(^| )PTST\/": ("PTST", "PTST/"),
    r"(^| )sentry\/": ("Sentry", "sentry/"),
    r"BlogTraffic\/\d\.\d+ Feed-Fetcher": ("BlogTraffic", "BlogTraffic/"),
    r"ContextualBot[\s\S]*outcomes\.net": ("ContextualBot", "outcomes.net"),
    r"Current[\s\S]*RSS Reader": ("Current RSS Reader", "RSS Reader"),
    r"Spider[\s\S]*spider\.com": ("spider.com", "spider.com"),
}
# Substrings that make poor names.
_RENAMED = {
    "Mediapartners (Googlebot)": "Mediapartners-Google",
    "yandex.com/bots": "YandexBot",
    "pinterest.com/bot": "Pinterestbot",
    "developers.google.com/+/web/snippet": "Google Snippet",
    "https://developers.cloudflare.com/security-center/": "Cloudflare Security Center",
    "Code/1.": "Visual Studio Code",
}
# A bot is often built on one of these, and says so.
_TOOL_TAGS = {"http-library", "browser-automation"}
# No real agent is longer, and a few of the patterns take quadratic time.
_LONGEST_AGENT = 2048


class _Bot(NamedTuple):
    name: str
    is_tool: bool
    length: int  # of the substring that found it
    expression: str | None  # must match too


@functools.cache
def _automaton() -> ahocorasick.Automaton:
    by_substring: dict[str, list[_Bot]] = {}
    for entry in crawleruseragents.CRAWLER_USER_AGENTS_DATA:
        pattern = entry["pattern"]
        plain = re.sub(r"\\(.)", r"\1", pattern).strip("^$")
        name, *substrings = _EXPRESSIONS.get(pattern) or (_RENAMED.get(plain) or _tidy(plain), plain)
        expression = pattern if pattern in _EXPRESSIONS or pattern != pattern.strip("^$") else None
        is_tool = not _TOOL_TAGS.isdisjoint(entry.get("tags", ()))
        for substring in substrings:
            by_substring.setdefault(substring, []).append(_Bot(name, is_tool, len(substring), expression))
    automaton = ahocorasick.Automaton()
    for substring, bots in by_substring.items():
        automaton.add_word(substring, bots)
    automaton.make_automaton()
    return automaton


def _tidy(substring: str) -> str:
    return substring.partition(" (")[0].strip(" /;-_)!")


def bot_name(agent: str) -> str:
    """Empty for people. Of several matches a bot beats a tool, then the first wins, then the longest."""
    agent = agent[:_LONGEST_AGENT]
    ranked = []
    for last, bots in _automaton().iter(agent):
        for bot in bots:
            if bot.expression is None:
                ranked.append((bot.is_tool, last + 1 - bot.length, -bot.length, bot.name))
            elif match := re.search(bot.expression, agent):
                ranked.append((bot.is_tool, match.start(), -len(match[0]), bot.name))
    return min(ranked)[-1] if ranked else ""
