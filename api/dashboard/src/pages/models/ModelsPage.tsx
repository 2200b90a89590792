import { SearchX } from "lucide-react";
import { Link } from "react-router";
import { http } from "../../api/client";
import { usePages } from "../../api/pages";
import { useUrl } from "../../lib/url";
import { Card, Page } from "../../ui/layout";
import { More } from "../../ui/More";
import { Empty, Loaded, Notice } from "../../ui/states";
import { SubmitLink } from "../../ui/SubmitLink";
import { Filters } from "./Filters";
import "./models.css";
import { ModelTable } from "./ModelTable";
import { searchOf } from "./query";

export default function ModelsPage() {
  const [params] = useUrl();
  const found = usePages(["search", params.toString()], (cursor) =>
    http.GET("/api/v1/search", { params: { query: { ...searchOf(params), cursor } } }),
  );
  const nothing =
    params.size > 0 ? (
      <Empty
        title={found.hasNextPage ? "No match so far" : "No model matches"}
        icon={SearchX}
        action={
          <Link className="button" to="/models">
            Clear the search
          </Link>
        }
      >
        {found.data?.hint ?? "Try fewer filters."}
      </Empty>
    ) : (
      <Empty title="No models yet" action={<SubmitLink />}>
        Add one here, or with <code>catalog submit</code>.
      </Empty>
    );
  return (
    <Page title="Models" actions={<SubmitLink className="end" />}>
      <Filters />
      <Card flush>
        <Loaded query={found}>
          {({ items }) => (items.length ? <ModelTable matches={items} /> : nothing)}
        </Loaded>
        {found.data?.incomplete && found.hasNextPage && (
          <Notice tone="warn">
            The search ran out of time, so these may not be all. Show more goes on from there.
          </Notice>
        )}
        <More of={found} />
      </Card>
    </Page>
  );
}
