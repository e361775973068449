import os, uuid
from penstock_asgi import Idempotency, Limit, Penstock
from starlette import applications, requests, responses, routing

async def create_order(request: requests.Request) -> responses.Response:
    return responses.JSONResponse({"id": str(uuid.uuid4()), **await request.json()}, 201)
app = applications.Starlette(routes=[routing.Route("/orders", create_order, methods=["POST"])])
penstock = Penstock(os.environ["PENSTOCK_URL"], os.environ.get("PENSTOCK_KEY"))
app.add_middleware(Idempotency, penstock=penstock)
app.add_middleware(Limit, penstock=penstock, policy="api")  # the last one added runs first
