"""A stand-in broker, for answers at moments that a real one cannot be made to hit."""

import contextlib
import queue
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc

from lab import Feed, duration, free_port, now, pb
from lab.generated.leadership_pb2_grpc import LeadershipServicer, add_LeadershipServicer_to_server

Responses = queue.SimpleQueue[pb.SessionResponse | None]


class ScriptedBroker(LeadershipServicer):
    """Opens streams and, while `renewing`, answers renewals after `delay`. The test sends all events."""

    def __init__(self, valid_for: float) -> None:
        self.address = f"127.0.0.1:{free_port()}"
        self.renewing = True
        self.delay = 0.0
        # No correct client's deadline is later than this.
        self.promised_until = 0
        self.opens = Feed[pb.Open]("the client")
        self.joins = Feed[pb.Join]("the client")
        self.ended = Feed[int]("the client")
        self.unanswered = Feed[pb.Renew]("the client")
        self._valid_for = valid_for
        self._kept_stream = Responses()
        self._server = grpc.server(ThreadPoolExecutor(16))
        add_LeadershipServicer_to_server(self, self._server)
        self._server.add_insecure_port(self.address)
        self._server.start()

    def close(self) -> None:
        self._server.stop(None).wait()

    def send(self, **fields: Any) -> None:
        self._kept_stream.put(pb.SessionResponse(**fields))

    def GetCluster(self, request: pb.GetClusterRequest, context: grpc.ServicerContext) -> pb.GetClusterResponse:
        return pb.GetClusterResponse(cluster_id="scripted", max_lease=duration(60))

    def Session(
        self, requests: Iterator[pb.SessionRequest], context: grpc.ServicerContext
    ) -> Iterator[pb.SessionResponse]:
        responses = Responses()
        threading.Thread(target=self._serve, args=(requests, responses), daemon=True).start()
        yield from iter(responses.get, None)

    def _serve(self, requests: Iterator[pb.SessionRequest], responses: Responses) -> None:
        with contextlib.suppress(grpc.RpcError):
            for request in requests:
                self._answer(request, responses)
        responses.put(None)

    def _answer(self, request: pb.SessionRequest, responses: Responses) -> None:
        if request.HasField("open"):
            self.opens.add(request.open)
            responses.put(pb.SessionResponse(opened=pb.Opened(cluster_id="scripted", lease=request.open.lease)))
        else:
            # A client may open several streams, and goes on with one.
            self._kept_stream = responses
        for resume in request.resume:
            if resume.standing == pb.STANDING_ENDED:
                self.ended.add(resume.join.candidacy)
        for leave in request.leave:
            self.ended.add(leave.candidacy)
        for join in request.join:
            self.joins.add(join)
        if not request.HasField("renew"):
            return
        if not self.renewing:
            self.unanswered.add(request.renew)
            return
        self.promised_until = now() + int(self._valid_for * 1e9)
        time.sleep(self.delay)
        renewed = pb.Renewed(stamp=request.renew.stamp, valid_for=duration(self._valid_for))
        responses.put(pb.SessionResponse(renewed=renewed))
