import type { ComponentType } from "react";
import { createBrowserRouter } from "react-router";
import { Crash, NotFetched, NotFound } from "./shell/errors";
import { Shell } from "./shell/Shell";
import { SignInLink } from "./shell/SignIn";
import { Loading } from "./ui/states";

// Each page is fetched when it is first opened: the graph, charts and editor are large.
const PAGES: Record<string, () => Promise<{ default: ComponentType }>> = {
  "/": () => import("./pages/overview/OverviewPage"),
  "/models": () => import("./pages/models/ModelsPage"),
  "/models/:name": () => import("./pages/model/ModelPage"),
  "/models/:name/:version": () => import("./pages/graph/GraphPage"),
  "/compare": () => import("./pages/compare/ComparePage"),
  "/cypher": () => import("./pages/cypher/CypherPage"),
  "/submit": () => import("./pages/submit/SubmitPage"),
  "/jobs": () => import("./pages/jobs/JobsPage"),
  "/jobs/:job": () => import("./pages/jobs/JobPage"),
  "/history": () => import("./pages/history/HistoryPage"),
  "/webhooks": () => import("./pages/webhooks/WebhooksPage"),
  "/tokens": () => import("./pages/tokens/TokensPage"),
};

export const router = createBrowserRouter([
  { path: "/login", Component: SignInLink },
  {
    Component: Shell,
    HydrateFallback: Loading,
    ErrorBoundary: Crash,
    children: [
      ...Object.entries(PAGES).map(([path, load]) => ({
        path,
        // The router shows nothing at all for a page whose code fails to arrive.
        lazy: () =>
          load().then(
            (page) => ({ Component: page.default }),
            () => ({ Component: NotFetched }),
          ),
        ErrorBoundary: Crash,
      })),
      { path: "*", Component: NotFound },
    ],
  },
]);
