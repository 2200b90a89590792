import { Link, useLocation, useNavigate, useParams } from "react-router";
import { useNumbered } from "../../api/queries";
import { graphLink, modelLink } from "../../lib/url";
import { CopyButton } from "../../ui/inputs";
import { Empty, Failure, Loading } from "../../ui/states";
import { VersionSelect } from "../../ui/VersionSelect";
import { Workbench } from "../../view/Workbench";
import { GraphView } from "./GraphView";
import { Summary } from "./Summary";

export default function GraphPage() {
  const { name = "", version = "" } = useParams();
  const { search } = useLocation();
  const navigate = useNavigate();
  const { query, path } = useNumbered({ name, version });
  const heading = (
    <>
      <h1>
        <Link to={modelLink(name, { version })}>{name}</Link>
      </h1>
      <VersionSelect
        name={name}
        value={version}
        onChange={(other) => navigate(graphLink(name, other) + search)}
      />
      <span className="end" />
      <CopyButton label="Copy a link to this view" text={location.href} />
    </>
  );
  if (path)
    return (
      <GraphView
        key={path.version}
        path={path}
        heading={heading}
        hasServer
        summary={<Summary path={path} />}
        notice={<Failure error={query.data && query.error} />}
      />
    );
  return (
    <Workbench title={`${name}:${version}`} header={heading}>
      <Failure error={query.error} retry={query.refetch} />
      {query.error ? (
        <Empty
          title="No graph to show"
          action={
            <Link className="button" to="/models">
              Search the models
            </Link>
          }
        />
      ) : (
        <Loading />
      )}
    </Workbench>
  );
}
