from treevote.coordinator.events import Channel


def test_every_subscriber_hears_each_event_until_it_leaves():
    channel, first, second = Channel(), [], []
    leave = channel.subscribe(first.append)
    channel.subscribe(second.append)
    channel.publish(1)
    leave()
    channel.publish(2)
    assert (first, second) == ([1], [1, 2])
