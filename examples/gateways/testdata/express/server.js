// Names the handler that Express chooses for a request, in the header Served-By.
import express from "express";

const app = express();
app.all("/health", (_, res) => res.set("Served-By", "health").end());
app.all("/login", (_, res) => res.set("Served-By", "login").end());
app.all("/orders{/*rest}", (_, res) => res.set("Served-By", "orders").end());
app.all("/t/:org/items", (req, res) => res.set("Served-By", req.params.org === "acme" ? "acme" : "tenant").end());
app.use((_, res) => res.set("Served-By", "fallback").end());

const server = app.listen(0, "127.0.0.1", () => console.log(`Now listening on: http://127.0.0.1:${server.address().port}`));
