from rshd.stages.policy.arithmetic.route import Route


def verified_route(d, p):
    return Route()
