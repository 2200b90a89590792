// Builds the graph view as one script and one stylesheet, for `graph.export("html")`.
import { fileURLToPath } from "node:url";
import { defineConfig } from "vite";
import dashboard from "./vite.config.ts";

const elkWorker = fileURLToPath(new URL("src/standalone/elkWorker.ts", import.meta.url));

export default defineConfig({
  plugins: dashboard.plugins,
  publicDir: false,
  define: { "process.env.NODE_ENV": '"production"' },
  resolve: { alias: [{ find: /^elkjs\/lib\/elk-worker\.min\.js\?url$/, replacement: elkWorker }] },
  build: {
    ...dashboard.build,
    outDir: "../../catalog/graph/render/exports/viewer",
    // As a library, it has its fonts inside.
    lib: {
      entry: "src/standalone/main.tsx",
      formats: ["iife"],
      name: "viewer",
      fileName: () => "viewer.js",
      cssFileName: "viewer",
    },
  },
});
