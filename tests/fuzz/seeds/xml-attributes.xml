<?xml version="1.0" encoding="UTF-8"?>
<logs xmlns:x="urn:x">
<click id="1" timestamp="2024-03-05T10:00:00Z" ip="192.0.2.1" a="/?a=1&amp;b=&#xE9;"/>
<!-- <click/> -->
<click id='2' x:b = "é	&eacute;" ip="2001:db8::7"></click>
<click id="3" timestamp="1709632800" ip="unknown" a=""/>
</logs>
