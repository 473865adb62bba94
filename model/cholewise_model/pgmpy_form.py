"""The network as a pgmpy model, for exchange formats, structure search and cross-checks. pgmpy is slow to import."""

from pgmpy.factors.discrete import TabularCPD
from pgmpy.models import DiscreteBayesianNetwork

from cholewise_model.inference.engine import expand_table
from cholewise_model.inference.network import Network


def to_pgmpy(network: Network) -> DiscreteBayesianNetwork:
    """Convert `network` to pgmpy. Noisy-MAX nodes become full tables, since pgmpy has no noisy-MAX."""
    model = DiscreteBayesianNetwork()
    model.name = network.name
    model.add_nodes_from(network.nodes)
    for name, node in network.nodes.items():
        model.add_edges_from((parent, name) for parent in node.parents)
        model.add_cpds(
            TabularCPD(
                name,
                len(node.states),
                expand_table(network, name).T,
                evidence=list(node.parents),
                evidence_card=[len(network.nodes[parent].states) for parent in node.parents],
                state_names={key: list(network.nodes[key].states) for key in (name, *node.parents)},
            )
        )
    return model
