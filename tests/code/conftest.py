from support.far_node import far, node  # noqa: F401
