"""The versions of the rules that an audit repeats with the installed code.

A test pins each version to its behaviour on fixed inputs. Whoever changes a rule raises its number here.
"""

from rshd.schemas.base import Frozen, Positive


class RuleVersions(Frozen):
    arithmetic: Positive
    """Sampling, scoring, the gradient and the optimiser."""
    data: Positive
    """From a data file, or the name of a built-in set, to problems."""
    graders: Positive
    """The built-in graders, the choice among them, and how a user's function is called."""
    screen: Positive
    prompts: Positive
    """Problem order, templates, the chat format, and from tokens to text."""
    metrics: Positive
    """With the seal's remarks."""

    @property
    def exact(self) -> bool:
        return self.arithmetic > 1


CURRENT = RuleVersions(arithmetic=2, data=2, graders=2, screen=2, prompts=2, metrics=2)
