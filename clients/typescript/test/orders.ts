import express from "express";
import { Penstock } from "penstock-client";
import { middleware } from "penstock-client/express";

const { limit, idempotency } = middleware(new Penstock({ url: process.env.PENSTOCK_URL, accessKey: process.env.PENSTOCK_KEY }));
const app = express().use(express.json());
app.post("/orders", limit("api"), idempotency(), (req, res) => {
  res.status(201).json({ id: crypto.randomUUID(), ...req.body });
});
const server = app.listen(Number(process.env.PORT ?? 8080), "127.0.0.1");
process.once("SIGTERM", () => server.close());
