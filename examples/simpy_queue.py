"""A queue in SimPy: to which of three unequal servers should each arriving job go?"""

import simpy

SPEEDS, ARRIVAL_RATE, JOBS = [4.0, 1.0, 0.5], 4.0, 100

variables = {
    "queue": "The jobs at the server, with the one in service.",
    "speed": "The work that it does in a unit of time.",
    "size": "The arriving job's work.",
}
minimise = "mean response time"
baselines = {
    "shortest queue": "-queue",
    "shortest expected delay": "-(queue + 1)/speed",
    "weighted delay": "-(queue + c)/speed",
}


def episode(formula, rng):
    gaps, sizes = rng.exponential(1 / ARRIVAL_RATE, JOBS).tolist(), rng.exponential(1, JOBS).tolist()
    env, responses = simpy.Environment(), []
    servers = [simpy.Resource(env) for _ in SPEEDS]

    def job(server, duration):
        arrived = env.now
        with server.request() as turn:
            yield turn
            yield env.timeout(duration)
        responses.append(env.now - arrived)

    def arrivals():
        for gap, size in zip(gaps, sizes, strict=True):
            yield env.timeout(gap)
            chosen = formula.best([server.count + len(server.queue) for server in servers], SPEEDS, size)
            env.process(job(servers[chosen], size / SPEEDS[chosen]))

    env.process(arrivals())
    env.run()
    return sum(responses) / JOBS
