"""One round of Flower's SecAgg+ over three clients. flower_sum.py deploys it."""

import numpy as np
from flwr.client import ClientApp, NumPyClient
from flwr.client.mod import secaggplus_mod
from flwr.common import ndarrays_to_parameters
from flwr.server import LegacyContext, ServerApp, ServerConfig
from flwr.server.strategy import FedAvg
from flwr.server.workflow import DefaultWorkflow, SecAggPlusWorkflow


class Counts(NumPyClient):
    def fit(self, parameters, config):
        return [np.random.default_rng().random(len(parameters[0]), np.float32)], 1, {}


client = ClientApp(client_fn=lambda context: Counts().to_client(), mods=[secaggplus_mod])
server = ServerApp()


@server.main()
def main(grid, context):
    start = ndarrays_to_parameters([np.zeros(context.run_config["length"], np.float32)])
    strategy = FedAvg(fraction_evaluate=0, min_fit_clients=3, min_available_clients=3, initial_parameters=start)
    legacy = LegacyContext(context, ServerConfig(num_rounds=1), strategy)
    DefaultWorkflow(fit_workflow=SecAggPlusWorkflow(3, 2))(grid, legacy)
