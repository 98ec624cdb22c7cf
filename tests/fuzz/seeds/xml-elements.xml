<!DOCTYPE dump [<!ENTITY e "x">]>
<dump><siteinfo><n>x</n></siteinfo>
<a><id>1</id><b>H<i>2</i>O &lt;</b><a><b u="1">2</b><b/></a><a>y</a></a>
<a id="2"><?pi x?><b><![CDATA[<é>]]>&#13;</b>
 <timestamp>2024-03-05 10:00:00</timestamp><a-name-that-is-longer-than-32-bytes/></a>
<b><id>3</id></b></dump>
