"""The names that the hub issues. They mean nothing, so nothing about an agent can make one wrong."""

import random
from collections.abc import Iterator
from itertools import count

_GIVEN = """
abeni adela aiko alba amadou anika anton arjun asha astrid ayla basil bela bruno carmen chidi clara dara
dario dilys eamon edda elif elio emeka enzo esme farah femi fiona freya gael gita goran greta hana hugo
idris ilse imani ines ira ivo jana jiro jonas juno kaito kamal keira kofi lars leila lena linus lucia malik
mara mateo mei milo mina nadia nell nico nuria odile olga omar oona orla otto paloma pavel petra priya quinn
rafael remy rosa runa sana selma silas sora sven talia tariq thea tomas uma vera wanda yara yuki zora
""".split()  # noqa: SIM905

_FAMILY = """
abara acosta adler akande alvarez amari arslan bakker banerjee baptiste becker bianchi boateng brandt
calder castro chandra costa dahl demir diallo dubois duarte eklund endo farouk ferro fischer fontaine garcia
gill greco gupta haddad hale hansen hayashi horvat ibarra ito iyer jansen jensen kamau kaplan keller khan
kovac kumar laine larsen lopez lund mahler marino mbeki mendes moreau mori nagy nakamura navarro novak nunez
okafor olsen ortega osei park patel pereira quist ramos reyes rossi sato silva soto stein suzuki tanaka
torres tran ueda usman varga vega vidal walsh weber wong yang yilmaz young zamora zhou
""".split()  # noqa: SIM905


def candidates() -> Iterator[str]:
    """Yield names to try, without end. They grow longer as the short ones run out."""
    for attempt in count():
        yield "_".join([*random.choices(_GIVEN, k=1 + attempt // 8), random.choice(_FAMILY)])
