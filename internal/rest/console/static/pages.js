// The screens, in the order of the menu.

import { cache } from "./views/cache.js";
import { idempotency } from "./views/idempotency.js";
import { jobs } from "./views/jobs.js";
import { overview } from "./views/overview.js";
import { policies } from "./views/policies.js";
import { routes } from "./views/routes.js";
import { tenants } from "./views/tenants.js";

/**
 * @import {Content} from "./dom.js"
 * @import {View} from "./view.js"
 */

/** A page without show needs no key. @type {{page: string, title: string, show?: (view: View) => Content}[]} */
export const pages = [
  { page: "overview", title: "Overview", show: overview },
  { page: "tenants", title: "Tenants", show: tenants },
  { page: "policies", title: "Policies", show: policies },
  { page: "idempotency", title: "Idempotency", show: idempotency },
  { page: "cache", title: "Cache", show: cache },
  { page: "jobs", title: "Jobs", show: jobs },
  { page: "routes", title: "Routes", show: routes },
  { page: "api", title: "API" },
];
