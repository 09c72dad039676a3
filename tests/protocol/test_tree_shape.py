from treevote.protocol import tree_shape

#  0       4
#  ├─ 1    └─ 5
#  │  └─ 2
#  └─ 3
PARENTS = [None, 0, 1, 0, None, 4]


def test_the_shape_of_a_tree_with_two_top_nodes():
    assert tree_shape.children(PARENTS) == {None: [0, 4], 0: [1, 3], 1: [2], 2: [], 3: [], 4: [5], 5: []}
    assert tree_shape.depths(PARENTS) == [0, 1, 2, 1, 0, 1]
    assert tree_shape.heights(PARENTS) == [2, 1, 0, 0, 1, 0]
    assert tree_shape.subtree_sums(PARENTS, [1, 2, 4, 8, 16, 32]) == [15, 6, 4, 8, 48, 32]


def test_preorder_keeps_siblings_in_order_and_leaves_out_a_loop():
    assert tree_shape.preorder({7: None, 3: 7, 1: 7, 2: 3, 8: 9, 9: 8}) == [7, 3, 2, 1]
