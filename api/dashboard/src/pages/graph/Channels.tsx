import { skipToken, useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { FIXED } from "../../api/cache";
import { body, http, type VersionPath } from "../../api/client";
import { allPages, LARGEST_PAGE } from "../../api/pages";
import { moduleName, whole } from "../../lib/format";
import { Breakable } from "../../ui/Breakable";
import { Loaded, Message } from "../../ui/states";

const SHOWN_AT_FIRST = 12;

async function channelsOf(path: VersionPath, of: string) {
  const { items } = await allPages((cursor) =>
    http.GET("/api/v1/models/{name}/versions/{version}/channel_groups", {
      params: { path, query: { of, cursor, limit: LARGEST_PAGE } },
    }),
  );
  const layers = [...new Set(items.flatMap((group) => group.layers))];
  if (layers.length) return { layers, fixed: null };
  const { fixed } = await body(
    http.GET("/api/v1/models/{name}/versions/{version}/coupled", {
      params: { path, query: { of, channels: [0] } },
    }),
  );
  return { layers, fixed };
}

/** The layers whose weights share the output channels of a layer or a call, or why none do. */
export function useChannels(path: VersionPath, of: string | undefined) {
  return useQuery({
    queryKey: ["channels", path, of],
    queryFn: of === undefined ? skipToken : () => channelsOf(path, of),
    ...FIXED,
  });
}

interface ChannelsProps {
  /** Undefined where the selection is no module. */
  query: ReturnType<typeof useChannels> | undefined;
  onPick: (layer: string) => void;
}

export function Channels({ query, onPick }: ChannelsProps) {
  const [all, setAll] = useState(false);
  return (
    <section className="stack tight" aria-label="Shares channels with">
      <h3>
        <i className="dot" style={{ background: "var(--teal)" }} />
        Its output channels are shared by
      </h3>
      {!query ? (
        <span className="muted small">Select a layer or a module.</span>
      ) : (
        <Loaded query={query}>
          {({ layers, fixed }) => (
            <>
              {layers.slice(0, all ? undefined : SHOWN_AT_FIRST).map((layer) => (
                <button key={layer} className="link mono" onClick={() => onPick(layer)}>
                  <Breakable>{moduleName(layer)}</Breakable>
                </button>
              ))}
              {!all && layers.length > SHOWN_AT_FIRST && (
                <button className="link small" onClick={() => setAll(true)}>
                  Show all {whole(layers.length)}
                </button>
              )}
              {!layers.length && (
                <span className="muted small">
                  <Message>{fixed ?? "No weights."}</Message>
                </span>
              )}
            </>
          )}
        </Loaded>
      )}
    </section>
  );
}
