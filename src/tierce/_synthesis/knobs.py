K = {}


def k(name, default):
    return K.get(name, default)
