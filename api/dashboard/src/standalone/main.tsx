// The dashboard's graph view in a file of its own, which `graph.export("html")` writes.
import sansUrl from "@fontsource-variable/inter/files/inter-latin-wght-normal.woff2?url";
import monoUrl from "@fontsource-variable/jetbrains-mono/files/jetbrains-mono-latin-wght-normal.woff2?url";
import { QueryClientProvider } from "@tanstack/react-query";
import { createRoot } from "react-dom/client";
import { createMemoryRouter, RouterProvider } from "react-router";
import "../styles/theme.css";
import "../styles/base.css";
import "../styles/controls.css";
import "../styles/content.css";
import { cache } from "../api/cache";
import { http } from "../api/client";
import { count, flops, whole } from "../lib/format";
import { parseAnswer } from "../lib/json";
import { CurrentSearch } from "../lib/url";
import { GraphView } from "../pages/graph/GraphView";
import { GettingAround } from "../pages/graph/GettingAround";
import { applyTheme, ThemeButton } from "../shell/theme";
import { Facts } from "../ui/layout";
import type { GraphData } from "./data";
import { routes, type Params } from "./routes";

const root = document.getElementById("root") as HTMLElement;
const data = parseAnswer(document.getElementById("graph")?.textContent ?? "") as GraphData;
const answer = routes(data);

Object.assign(http, {
  GET: async (route: string, { params }: { params: Params }) => ({
    data: answer(route.split("{version}/")[1] ?? route, params),
    response: new Response(),
  }),
});

const FONTS = { "Inter Variable": sansUrl, "JetBrains Mono Variable": monoUrl };
for (const [family, url] of Object.entries(FONTS))
  document.fonts.add(new FontFace(family, `url(${url})`, { weight: "100 900" }));

function Standalone() {
  const [model] = data.modules;
  const name = data.title;
  return (
    <GraphView
      path={{ name, version: data.mode }}
      heading={
        <>
          <h1 className="clip">{name}</h1>
          <span className="end" />
          <ThemeButton />
        </>
      }
      summary={
        <>
          <h2>This graph</h2>
          <Facts
            of={{
              Parameters: count(model?.params),
              FLOPs: flops(model?.flops) + (model?.uncounted_ops ? " or more" : ""),
              Ops: whole(data.ops.length),
              Mode: data.mode,
            }}
          />
          <GettingAround />
          <details className="muted small">
            <summary>Made by torch-catalog. Licences</summary>
            <pre>{data.licenses}</pre>
          </details>
        </>
      }
    />
  );
}

// In a notebook's frame there is no address to keep the view in.
const router = createMemoryRouter([{ path: "/", Component: Standalone }]);

applyTheme();
createRoot(root).render(
  <QueryClientProvider client={cache}>
    <CurrentSearch value={() => router.state.location.search}>
      <RouterProvider router={router} />
    </CurrentSearch>
  </QueryClientProvider>,
);
