from .advisor import Advisor, assess
from .analysis.sensitivity import Analysis, analyze
from .decision.policy import Policy, load_policy, parse_policy
from .errors import CholewiseError, InvalidFileError, InvalidFindingError
from .evidence.case import Case, Finding
from .evidence.findings import list_findings
from .inference.engine import Engine, compile_network
from .inference.network import Network, load_network, parse_network
from .recommendation import Recommendation

__all__ = [
    "Advisor",
    "Analysis",
    "Case",
    "CholewiseError",
    "Engine",
    "Finding",
    "InvalidFileError",
    "InvalidFindingError",
    "Network",
    "Policy",
    "Recommendation",
    "analyze",
    "assess",
    "compile_network",
    "list_findings",
    "load_network",
    "load_policy",
    "parse_network",
    "parse_policy",
]
