"""What the conformance suite cannot reach through the driver. These tests need a broker at TENURE_BROKER."""

import os

import pytest

import tenure


@pytest.fixture
def group(request):
    assert "TENURE_BROKER" in os.environ
    return request.node.name


@pytest.fixture
def client(group):
    with tenure.Client(id="client") as client:
        yield client


@pytest.fixture
def rival(group):
    with tenure.Client(id="rival") as client:
        yield client
