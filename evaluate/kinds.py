"""Every kind of task, as a run record names them."""

from formulasmith.evaluate.bandit.past_tests import PastTests
from formulasmith.evaluate.bandit.problem import Bandit
from formulasmith.evaluate.mdp.problem import Mdp
from formulasmith.evaluate.planning.look_ahead import LookAhead
from formulasmith.evaluate.planning.monte_carlo import FunctionSearch, MonteCarlo

SingleTask = Bandit | PastTests | LookAhead | MonteCarlo | FunctionSearch | Mdp
