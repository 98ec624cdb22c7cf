<r><id>1</id><s><r id="7"/></s><a><b>1</b></a></r>
<r id="2"><a>x</a><a>y</a></r>
<r id="3">text</r>
