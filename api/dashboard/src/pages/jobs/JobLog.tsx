import { useQuery } from "@tanstack/react-query";
import { useLayoutEffect, useRef } from "react";
import { REFRESH } from "../../api/cache";
import { body, http, type Schema } from "../../api/client";
import { Loaded } from "../../ui/states";

type Log = Schema<"JobLog">;

export function JobLog({ job }: { job: Schema<"Job"> }) {
  const log = useQuery({
    // A new attempt or status reads the log again from its start.
    queryKey: ["log", job.id, job.attempts, job.status],
    async queryFn({ client, queryKey }): Promise<Log> {
      const { text = "", offset = 0 } = client.getQueryData<Log>(queryKey) ?? {};
      const rest = await body(
        http.GET("/api/v1/jobs/{job}/log", {
          params: { path: { job: job.id }, query: { offset } },
        }),
      );
      return { ...rest, text: text + rest.text };
    },
    placeholderData: (previous) => previous,
    refetchInterval: ({ state }) => !state.data?.done && REFRESH.live,
  });
  return (
    <Loaded query={log}>
      {({ text, done }) =>
        text ? (
          <Tail text={text} />
        ) : (
          <p className="muted">
            {done ? "The model printed nothing." : "What the model prints will show here."}
          </p>
        )
      }
    </Loaded>
  );
}

/** Follows the end of the text, unless the reader has scrolled away from it. */
function Tail({ text }: { text: string }) {
  const element = useRef<HTMLPreElement>(null);
  const following = useRef(true);
  useLayoutEffect(() => {
    if (following.current) element.current?.scrollTo(0, element.current.scrollHeight);
  }, [text]);
  return (
    <pre
      ref={element}
      className="log"
      role="log"
      tabIndex={0}
      onScroll={({ currentTarget: log }) => {
        following.current = log.scrollHeight - log.scrollTop - log.clientHeight < 24;
      }}
    >
      {text}
    </pre>
  );
}
