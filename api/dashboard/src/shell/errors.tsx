import { CircleAlert, SearchX } from "lucide-react";
import { Link, useRouteError } from "react-router";
import { Title } from "../ui/layout";
import { Empty } from "../ui/states";

export function NotFound() {
  return (
    <Empty
      title="There is no such page"
      icon={SearchX}
      action={
        <Link className="button" to="/models">
          Search the models
        </Link>
      }
    >
      <Title>Not found</Title>
      Check the address, or look for the model by name.
    </Empty>
  );
}

const reload = <button onClick={() => location.reload()}>Reload</button>;

export function NotFetched() {
  return (
    <Empty title="This page could not be fetched" icon={CircleAlert} action={reload}>
      The catalog is down, or was just upgraded. <code>catalog status</code> shows its services.
    </Empty>
  );
}

export function Crash() {
  const error = useRouteError();
  return (
    <Empty title="This page could not be shown" icon={CircleAlert} action={reload}>
      If the catalog was just upgraded, reloading mends it. <code>{String(error)}</code>
    </Empty>
  );
}
