"""A machineops plugin for a make-believe cloud, in which each server is a file. See docs/plugins.md.

usage: plugin.py unix:///PATH FOLDER
"""

from __future__ import annotations

import json
import os
import sys
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NoReturn

import grpc
import provider_pb2 as pb
import provider_pb2_grpc as rpc

SECONDS_TO_START = 2
SCHEME = "example:///"


@dataclass
class Server:
    owner: str
    step: str
    image: str
    user_data: str
    is_on: bool
    ready_at: float


def give_up(reason: str, message: str) -> pb.StepResponse:
    return pb.StepResponse(error=pb.Error(advice=pb.ADVICE_GIVE_UP, reason=reason, message=message))


class Example(rpc.ProviderServicer):
    """An exception ends a call with "the outcome is unknown", and the operator asks again."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)

    # These two stand for the calls to a real service.
    def read(self, target: pb.Target) -> Server | None:
        path = self.folder / f"{target.name}.json"
        return Server(**json.loads(path.read_text())) if path.exists() else None

    def write(self, target: pb.Target, server: Server | None) -> None:
        path, draft = self.folder / f"{target.name}.json", self.folder / f"{target.name}.draft"
        if server is None:
            path.unlink()
        else:
            draft.write_text(json.dumps(asdict(server)))
            draft.replace(path)

    def own(self, target: pb.Target) -> Server | None:
        """A name proves nothing."""
        server = self.read(target)
        return server if server and server.owner == target.instance.allocation_id else None

    def owned(self, target: pb.Target) -> list[pb.OwnedResource]:
        server = self.own(target)
        return [pb.OwnedResource(id=target.name, native_id=server.step)] if server else []

    def Describe(self, request: pb.DescribeRequest, context: object) -> pb.Description:
        actions = [pb.ACTION_ALLOCATE, pb.ACTION_REPLACE, pb.ACTION_RELEASE, pb.ACTION_POWER_ON, pb.ACTION_POWER_OFF]
        return pb.Description(name="Example", connection=pb.CONNECTION_KIND_INSTANCE, actions=actions, capacity=True)

    def ResolveClass(self, request: pb.ClassRequest, context: object) -> pb.ClassResponse:
        offering = pb.Offering(name="small", instance_type="small", available=True, capacity={"cpu": "2"})
        offering.valid_until.FromSeconds(int(time.time()) + 3600)
        return pb.ClassResponse(offerings=[offering])

    def Plan(self, request: pb.PlanRequest, context: object) -> pb.PlanResponse:
        return pb.PlanResponse(plan=pb.Plan(provider_id=SCHEME + request.host_name))

    def ListInstances(self, request: pb.ClassRequest, context: object) -> pb.ListInstancesResponse:
        # It marks no server with an installation, so none is ever taken for an orphan.
        return pb.ListInstancesResponse()

    def Inventory(self, request: pb.InventoryRequest, context: object) -> pb.InventoryResponse:
        server = self.own(request.target)
        power = pb.POWER_STATE_ON if server and server.is_on else pb.POWER_STATE_OFF
        return pb.InventoryResponse(observation=pb.Observation(power=power))

    def Preflight(self, request: pb.PreflightRequest, context: object) -> pb.PreflightResponse:
        return pb.PreflightResponse()

    def ListOwned(self, request: pb.ListOwnedRequest, context: object) -> pb.ListOwnedResponse:
        return pb.ListOwnedResponse(owned=self.owned(request.target))

    def Begin(self, request: pb.StepRequest, context: object) -> pb.StepResponse:
        # A call that the operator has given up on may still be running.
        with self.locks[request.target.name]:
            return self.begin(request)

    def begin(self, request: pb.StepRequest) -> pb.StepResponse:
        target, server = request.target, self.own(request.target)
        if request.action == pb.ACTION_RELEASE:
            if server:
                self.write(target, None)
            return pb.StepResponse(done=pb.Done())
        if not server and (request.action != pb.ACTION_ALLOCATE or self.read(target)):
            return give_up("ProviderConflict", f"{target.name} is not this allocation's")
        if server and request.action in (pb.ACTION_POWER_ON, pb.ACTION_POWER_OFF):
            server.is_on = request.action == pb.ACTION_POWER_ON
            self.write(target, server)
            return pb.StepResponse(done=pb.Done())
        # Look first: this may be the second try.
        if not server or (request.action == pb.ACTION_REPLACE and server.step != request.step_id):
            if not request.HasField("user_data"):
                return pb.StepResponse(needs_user_data=pb.NeedsUserData())
            image, ready_at = request.image or (server.image if server else ""), time.time() + SECONDS_TO_START
            owner = target.instance.allocation_id
            self.write(target, Server(owner, request.step_id, image, request.user_data, True, ready_at))
        return pb.StepResponse(running=pb.Running(checkpoint="ordered"))

    def Poll(self, request: pb.ResumeRequest, context: object) -> pb.StepResponse:
        target, server = request.step.target, self.own(request.step.target)
        if not server:
            return give_up("InstanceNotFound", f"{target.name} is gone")
        if time.time() < server.ready_at:
            return pb.StepResponse(running=pb.Running(checkpoint=request.checkpoint, message="the server is starting"))
        report = pb.Report(native_id=server.step, instance_type="small", image=server.image, owned=self.owned(target))
        return pb.StepResponse(made=report)

    def leave_out(self, request: object, context: grpc.ServicerContext) -> NoReturn:
        context.abort(grpc.StatusCode.UNIMPLEMENTED, "this call is optional")

    Cancel = Check = Access = leave_out


def main() -> None:
    if len(sys.argv) != 3 or not sys.argv[1].startswith("unix:///"):
        sys.exit("usage: plugin.py unix:///PATH FOLDER")
    # Whoever can reach the socket can order servers, and the files hold user data.
    os.umask(0o007)
    folder = Path(sys.argv[2])
    folder.mkdir(exist_ok=True)
    server = grpc.server(ThreadPoolExecutor())
    rpc.add_ProviderServicer_to_server(Example(folder), server)
    server.add_insecure_port(sys.argv[1])
    server.start()
    server.wait_for_termination()


if __name__ == "__main__":
    main()
