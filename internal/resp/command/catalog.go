package command

import (
	"strings"

	"github.com/penstock-gateway/penstock/internal/service/access"
)

func catalogCommands() []Command {
	const steps = NoTx | NoMulti | NoScript
	return []Command{
		{Name: "CATALOG.GET", Arity: 3, Flags: steps, Role: access.Admin, Run: catalogGetCmd,
			Syntax: "policy|tenant name", Summary: "Answers the entry as [stored JSON](storage-format.md) and its version, which is 0 if there is none."},
		{Name: "CATALOG.PUT", Arity: -3, Flags: Write | steps, Role: access.Admin, Run: catalogPutCmd,
			Syntax: "policy|tenant json [VERSION version]", Summary: "Stores an entry and answers 1, or 0 if it is at another version."},
		{Name: "CATALOG.DELETE", Arity: 3, Flags: Write | steps, Role: access.Admin, Run: catalogDeleteCmd,
			Syntax: "policy|tenant name", Summary: "Deletes a stored entry, which uncovers any of that name in the config file."},
	}
}

func (c *Call) noun() string { return strings.ToLower(string(c.Args[1])) }

func catalogGetCmd(c *Call) error {
	doc, version, err := c.Node.Catalog.Document(c.Context(), c.noun(), string(c.Args[2]))
	c.Array(2)
	c.Text(doc)
	c.Text(version)
	return err
}

func catalogPutCmd(c *Call) error {
	p, version := c.Parse(3), ""
	if p.Word("VERSION") {
		version = string(p.Bytes())
	}
	if err := p.End(); err != nil {
		return err
	}
	stored, err := c.Node.Catalog.PutDocument(c.Context(), c.noun(), string(c.Args[2]), version)
	c.Bool(stored)
	return err
}

func catalogDeleteCmd(c *Call) error {
	c.OK()
	return c.Node.Catalog.DeleteDocument(c.Context(), c.noun(), string(c.Args[2]))
}
