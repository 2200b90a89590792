import react from "@vitejs/plugin-react";
import { defineConfig } from "vite";

export default defineConfig({
  plugins: [react()],
  build: {
    outDir: "../catalog_api/static",
    emptyOutDir: true,
    // The content security policy allows no fonts as data: addresses.
    assetsInlineLimit: 0,
    reportCompressedSize: false,
    // The first browsers with light-dark(), on which the themes rest.
    target: ["chrome123", "edge123", "firefox120", "safari17.5"],
    license: { fileName: "licenses.md" },
    rolldownOptions: {
      // React's directives mean nothing in a bundle for the browser.
      onLog: (level, log, report) => log.code === "MODULE_LEVEL_DIRECTIVE" || report(level, log),
    },
  },
  server: {
    proxy: { "^/(api|sso)\\b": { target: process.env.CATALOG_URL ?? "http://127.0.0.1:8474" } },
  },
});
